//! Follows the input through a policy without running it.
//!
//! A language evaluates its policy on [`Flow`]s instead of values, and reports here each thing
//! that it does to one. Whatever it has no finer rule for, it must [`consume`](Trace::consume).

mod calls;
mod flow;
mod tested;

use std::{
    collections::{BTreeMap, BTreeSet},
    mem::swap,
    rc::Rc,
};

pub use flow::Flow;
use flow::Place;

use crate::{Detail, Selection, Test, Tested};

/// Beyond any of these the analysis gives up, and the policy counts as reading everything.
const MAX_WORK: usize = 2_000_000;
const MAX_FLOW_COST: usize = 20_000;
const MAX_PATH: usize = 40;
const MAX_SELECTION: usize = 2_000;
const MAX_NESTING: usize = 100;

const NAMES: [&[&str]; 2] = [
    &[ReadSet::REVIEW, "name"],
    &[ReadSet::REVIEW, "object", "metadata", "name"],
];

/// What a policy can read.
#[derive(Clone, Debug)]
pub struct ReadSet {
    /// Of the review.
    pub review: Selection,
    /// The values of the object of which it learns only the answers to some tests.
    pub tested: Tested,
    /// What it reads of the review for any other purpose.
    pub untested: Selection,
    /// The part of `untested` that decides whether there is any violation. The rest is only printed.
    pub deciding: Selection,
    /// `review` without what is read only to find conflicts. `by_name[c.name] := c` compares whole
    /// containers of one name, while the rest of the policy may read only their images.
    pub without_conflicts: Selection,
    /// Of the inventory.
    pub inventory: Selection,
    /// Whether the object's name can do more than appear in a message.
    pub name_decides: bool,
    /// How many of its rules or validations may report a violation. `None` if that is unknown.
    pub live_rules: Option<usize>,
}

impl ReadSet {
    /// The first key of a path into the review.
    pub const REVIEW: &str = "review";
    /// The first key of a path into the inventory.
    pub const INVENTORY: &str = "inventory";

    /// For a policy that cannot be analysed.
    pub fn everything() -> Self {
        Self {
            review: Selection::whole(),
            tested: Tested::default(),
            untested: Selection::whole(),
            deciding: Selection::whole(),
            without_conflicts: Selection::whole(),
            inventory: Selection::whole(),
            name_decides: true,
            live_rules: None,
        }
    }
}

/// Paths into the review, each with what is known to be there.
pub type Facts<'a> = [(&'a [&'a str], Flow)];

/// The record of one analysis.
#[derive(Default)]
pub struct Trace {
    facts: BTreeMap<Place, Flow>,
    reads: BTreeMap<Place, Detail>,
    /// What is read in order to be printed, and whether any of those texts decides something.
    printed: BTreeMap<Place, Detail>,
    printed_decides: bool,
    /// What is read in order to find conflicts.
    conflicting: BTreeMap<Place, Detail>,
    /// What is read in order to be tested, and those tests.
    tested: BTreeMap<Place, Detail>,
    tests: BTreeSet<(Test, Rc<str>)>,
    /// Whether a search through a set may end early, and whether anything may conflict.
    ends_early: bool,
    may_conflict: bool,
    name_decides: bool,
    /// The calls on known strings.
    calls: usize,
    work: usize,
    nesting: usize,
    gave_up: bool,
}

impl Trace {
    /// An analysis for the reviews of which the facts are true.
    pub fn new(facts: &Facts) -> Self {
        let fact = |(path, known): &(&[&str], Flow)| {
            let keys = [ReadSet::REVIEW].iter().chain(*path);
            (keys.map(|key| Some((*key).into())).collect(), known.clone())
        };
        Self {
            facts: facts.iter().map(fact).collect(),
            ..Self::default()
        }
    }

    /// Call this before each recursive step. If it agrees, pass the result to [`Self::leave`].
    pub fn enter(&mut self) -> bool {
        self.gave_up |= self.nesting == MAX_NESTING;
        self.nesting += usize::from(!self.gave_up);
        !self.gave_up
    }

    /// Ends a step that [`Self::enter`] agreed to.
    pub fn leave(&mut self, result: Flow) -> Flow {
        self.nesting -= 1;
        self.bounded(result)
    }

    /// Counts the work of making `flow`, which is dropped once there has been too much.
    pub fn bounded(&mut self, flow: Flow) -> Flow {
        let cost = flow.cost(1);
        self.work += cost;
        self.gave_up |= cost > MAX_FLOW_COST || self.work > MAX_WORK;
        if self.gave_up { Flow::default() } else { flow }
    }

    /// What `base` may have under `key`. A set is compared with the key, member by member.
    pub fn index(&mut self, base: &Flow, key: &Flow) -> Flow {
        self.consume(key);
        self.consume(&base.members());
        let Some(keys) = key.only_strings() else {
            return self.values(base);
        };
        let mut found = Self::unkeyed(base, !key.differs_from(&base.members()));
        for key in keys {
            found = found.or(base.fields.get(key).cloned().unwrap_or_default());
            found = found.or(self.descend(base, Some(key.clone())));
            found = self.bounded(found);
        }
        found
    }

    /// The keys that a loop over `base` may meet.
    pub fn keys(&mut self, base: &Flow) -> Flow {
        self.descend(base, None);
        let mut keys = base.members();
        keys.strings.extend(base.fields.keys().cloned());
        keys.computed |= base.computed;
        keys.scalar |= base.items.is_some() || !base.places.is_empty();
        keys
    }

    /// The values that a loop over `base` may meet.
    pub fn values(&mut self, base: &Flow) -> Flow {
        let fields = base.fields.values().cloned().collect();
        Self::unkeyed(base, true)
            .or(fields)
            .or(self.descend(base, None))
    }

    fn unkeyed(base: &Flow, with_members: bool) -> Flow {
        let items = base.items.as_deref().cloned().unwrap_or_default();
        let members = with_members.then(|| base.members());
        let mut found = items.or(members.unwrap_or_default());
        found.computed |= base.computed;
        found
    }

    fn descend(&mut self, base: &Flow, key: Option<Rc<str>>) -> Flow {
        let mut found = Flow::default();
        for place in &base.places {
            let place: Place = place.iter().cloned().chain([key.clone()]).collect();
            self.gave_up |= place.len() > MAX_PATH;
            if let Some(known) = self.facts.get(&place).cloned() {
                self.mark(&place, Detail::Whole);
                found = found.or(known);
                continue;
            }
            self.mark(&place, Detail::Outline);
            found.places.insert(place);
        }
        found
    }

    /// Notes that any part of the value may decide the result.
    pub fn consume(&mut self, flow: &Flow) -> Flow {
        self.name_decides |= flow.names_object;
        self.printed_decides |= flow.prints_input;
        for place in &flow.places {
            self.mark(place, Detail::Whole);
            self.name_decides |= may_hold_name(place);
        }
        flow.parts().for_each(|part| _ = self.consume(part));
        Flow::computed()
    }

    /// Notes that the length of a string or collection is taken.
    pub fn count(&mut self, flow: &Flow) -> Flow {
        self.consume(&flow.members());
        self.descend(flow, None);
        self.name_decides |= self.text(flow).names_object;
        self.printed_decides |= flow.prints_input;
        (flow.places.iter()).for_each(|place| self.mark(place, Detail::Text));
        Flow::computed()
    }

    /// The text in which the value has been printed unchanged.
    pub fn print(&mut self, flow: &Flow) -> Flow {
        let mut text = self.text(flow);
        text.prints_input |= self.print_whole(&flow.without_name());
        text
    }

    /// Notes that all of the value is shown, in a form in which the object's name may be changed.
    /// Tells whether any of it is from the input.
    pub fn print_whole(&mut self, flow: &Flow) -> bool {
        self.name_decides |= flow.names_object;
        for place in &flow.places {
            self.mark_printed(place, Detail::Whole);
            self.name_decides |= may_hold_name(place);
        }
        let own = flow.prints_input || !flow.places.is_empty();
        flow.parts()
            .fold(own, |any, part| self.print_whole(part) || any)
    }

    /// As [`Self::print`], for a value that is used only where it is a string.
    pub fn text(&mut self, flow: &Flow) -> Flow {
        let mut text = Flow::scalar();
        (text.names_object, text.prints_input) = (flow.names_object, flow.prints_input);
        for place in &flow.places {
            self.mark_printed(place, Detail::Text);
            let may_be_name = NAMES
                .iter()
                .any(|name| name.len() == place.len() && fits(place, name));
            text.names_object |= is_name(place);
            text.prints_input |= !is_name(place);
            self.name_decides |= may_be_name && !is_name(place);
        }
        text
    }

    /// Notes that results are compared with each other, and that a difference is an error.
    pub fn must_agree(&mut self, flow: &Flow) {
        let mut own = flow.clone();
        (own.items, own.members) = (None, None);
        own.fields.clear();
        // Another name changes all the results alike.
        self.text(&own);
        self.consume(&own.without_name());
        flow.parts().for_each(|part| self.must_agree(part));
    }

    /// Notes that a search through `base` ends at its first solution.
    pub fn search(&mut self, base: &Flow) {
        self.ends_early |= base.members.is_some();
    }

    /// Notes that a rule or a function may give two different values, which is an error.
    pub fn conflict(&mut self) {
        self.may_conflict = true;
    }

    /// Notes that two such values under one key are an error, unless they are equal.
    pub fn compare_entries(&mut self, flow: &Flow) {
        swap(&mut self.reads, &mut self.conflicting);
        self.consume(flow);
        swap(&mut self.reads, &mut self.conflicting);
    }

    fn mark(&mut self, place: &Place, detail: Detail) {
        self.work += place.len();
        raise(&mut self.reads, place, detail);
    }

    fn mark_printed(&mut self, place: &Place, detail: Detail) {
        self.mark(place, Detail::Outline);
        raise(&mut self.printed, place, detail);
    }

    /// All that was noted.
    pub fn finish(mut self, live_rules: usize) -> ReadSet {
        // A set is searched in the order of its texts, which then decides whether a conflict is met.
        if self.ends_early && self.may_conflict {
            self.printed.append(&mut self.tested);
            self.printed_decides = true;
        }
        let read_set = || {
            let read = with_places(Selection::default(), &self.reads)?;
            let used = with_places(read.clone(), &self.printed)?;
            let deciding = with_places(read, &self.conflicting)?;
            let untested = with_places(used.clone(), &self.conflicting)?;
            let all = with_places(untested.clone(), &self.tested)?;
            let tested = with_places(Selection::default(), &self.tested)?;
            let tests = self.tests.iter();
            let deciding = if self.printed_decides {
                &untested
            } else {
                &deciding
            };
            let part = |of: &Selection, key| of.field(key).cloned().unwrap_or_default();
            Some(ReadSet {
                review: part(&all, ReadSet::REVIEW),
                tested: Tested {
                    selection: part(&part(&tested, ReadSet::REVIEW), "object"),
                    tests: tests
                        .map(|(test, text)| (*test, text.as_bytes().into()))
                        .collect(),
                },
                untested: part(&untested, ReadSet::REVIEW),
                deciding: part(deciding, ReadSet::REVIEW),
                without_conflicts: part(&with_places(used, &self.tested)?, ReadSet::REVIEW),
                inventory: part(&all, ReadSet::INVENTORY),
                name_decides: self.name_decides,
                live_rules: Some(live_rules),
            })
        };
        let is_complete = !self.gave_up && self.reads.len() <= MAX_SELECTION;
        (is_complete.then(read_set).flatten()).unwrap_or_else(ReadSet::everything)
    }
}

impl Flow {
    fn without_name(&self) -> Self {
        let mut others = self.clone();
        others.places.retain(|place| !is_name(place));
        others.names_object = false;
        others
    }
}

fn raise(reads: &mut BTreeMap<Place, Detail>, place: &Place, detail: Detail) {
    match reads.get_mut(place) {
        Some(known) => *known = detail.max(*known),
        None => _ = reads.insert(place.clone(), detail),
    }
}

/// `None` if that grows too large.
fn with_places(mut selection: Selection, places: &BTreeMap<Place, Detail>) -> Option<Selection> {
    for (place, detail) in places {
        selection.add(&Vec::from_iter(place.iter().map(Option::as_deref)), *detail);
        if selection.size() > MAX_SELECTION {
            return None;
        }
    }
    Some(selection)
}

fn fits(place: &Place, path: &[&str]) -> bool {
    let mut keys = place.iter().zip(path);
    keys.all(|(key, wanted)| key.as_deref().is_none_or(|key| key == *wanted))
}

fn is_name(place: &Place) -> bool {
    let keys = || place.iter().map(Option::as_deref);
    (NAMES.iter()).any(|name| keys().eq(name.iter().copied().map(Some)))
}

fn may_hold_name(place: &Place) -> bool {
    (NAMES.iter()).any(|name| place.len() <= name.len() && fits(place, name))
}
