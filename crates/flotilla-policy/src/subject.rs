//! One object, in the forms that evaluating it needs.

use std::{
    cell::{OnceCell, RefCell},
    hash::{BuildHasher, RandomState},
    rc::Rc,
    sync::{Arc, LazyLock},
};

use policy_reads::{Difference, Expanded, Projection, Selection};
use policy_rego::Document;
use serde_json::Value;

use crate::{
    field_path::{FieldPath, Step},
    identity::Names,
    reads::Reads,
    review::{Review, ReviewShape},
    verdict::{Failure, Findings, Verdict},
};

/// The bytes of the two characters that every stand-in starts with.
const MIN_STAND_IN: usize = 6;

/// Stands in for the names that are only printed, so that replicas share one result. It is random
/// and never shown, so no object or policy can hold it. It starts with characters from Unicode's
/// private-use area, so that even a short one does not turn up in a message by chance.
static STAND_IN: LazyLock<String> = LazyLock::new(|| {
    let random = RandomState::new();
    let letter = |index: u16| char::from(b'a' + (random.hash_one(index) % 26) as u8);
    let private = |index: u16| char::from_u32(0xE000 + (random.hash_one(index) % 6400) as u32);
    let start = (0..2).filter_map(private);
    start
        .chain((MIN_STAND_IN as u16..253).map(letter))
        .collect()
});

static WHOLE: Selection = Selection::whole();

/// The Namespace that an object is in.
#[derive(Clone, Default)]
pub enum Namespace {
    /// As much of it as policies read.
    Known(Arc<Value>),
    /// There is none, nothing reads it, or a Suite does not have it.
    #[default]
    Absent,
    /// The cluster or the files would not give it, for this reason.
    Unavailable(Arc<str>),
}

impl Namespace {
    /// The Namespace object, if it is known.
    pub fn known(&self) -> Option<&Value> {
        match self {
            Self::Known(namespace) => Some(namespace),
            _ => None,
        }
    }
}

/// One object, ready for many policies. Each form is made when a policy first needs it.
pub struct Subject {
    pub(crate) object: Expanded,
    pub(crate) names: Names,
    pub(crate) namespace: Namespace,
    pub(crate) is_generated: bool,
    /// It has the name's length, which limits on messages can tell. `None` if the name must be used.
    pub(crate) stand_in: Option<&'static str>,
    pub(crate) implied: OnceCell<Implied>,
    /// The Pod of a built-in workload's template, where no ExpansionTemplate is asked.
    pub(crate) pod: OnceCell<Implied>,
    /// Whether verdicts are to name the fields at fault.
    pub(crate) locates: bool,
    /// What it has in common with the objects next to it, and how it differs from the first of them.
    replicas: Rc<Replicas>,
    difference: Option<Rc<Difference>>,
    /// The object under its stand-in.
    renamed: OnceCell<Expanded>,
}

/// Objects of one kind and namespace that most policies cannot tell apart.
struct Replicas {
    first: Expanded,
    result: RefCell<Option<SharedResult>>,
}

/// What the last code that could not tell a replica from the first found in it.
struct SharedResult {
    /// The memo that found it, and its context.
    key: [u64; 2],
    found: Findings,
    /// The last difference that the code was found not to see. Most replicas have the same one.
    unseen: Option<Rc<Difference>>,
}

/// The objects that an object implies, such as a Deployment's Pod.
#[derive(Default)]
pub(crate) struct Implied {
    pub children: Vec<Child>,
    /// Why a child may be missing or wrong.
    pub failure: Option<Failure>,
}

pub(crate) struct Child {
    pub subject: Subject,
    /// What stands before each message about it.
    pub prefix: String,
    /// The enforcement action that takes the place of the policy's.
    pub action: Option<Arc<str>>,
    /// The path of its template in the parent.
    pub source: Vec<Step>,
    /// Whether mutators may have made it differ from that template.
    pub may_differ: bool,
}

impl Child {
    /// Turns the fields of a verdict on this child into fields of its parent.
    pub fn move_fields(&self, verdict: &mut Verdict, parent: &Subject) {
        if !parent.locates {
            return;
        }
        verdict.fields.resize(verdict.messages.len(), None);
        for field in &mut verdict.fields {
            let mut path = field.as_ref().map_or(&[][..], |it| &it.0);
            if let [metadata, key] = path
                && metadata.is("metadata")
                && (key.is("name") || key.is("namespace"))
            {
                continue;
            }
            if self.may_differ {
                path = &path[..self.shared_steps(path, parent)];
            }
            *field = Some(Arc::new(FieldPath([&self.source, path].concat())));
        }
    }

    /// How far a path leads to the same items in the template. Mutators add and remove items.
    fn shared_steps(&self, path: &[Step], parent: &Subject) -> usize {
        let (parent, child) = (parent.to_json(), self.subject.to_json());
        let template = self.source.iter().fold(&parent, |at, step| step.of(at));
        let (mut written, mut own) = (template, &child);
        let shared = path.iter().take_while(|step| {
            (written, own) = (step.of(written), step.of(own));
            matches!(step, Step::Key(_))
                || written == own
                || (own["name"].is_string() && written["name"] == own["name"])
        });
        shared.count()
    }
}

/// What a policy needs in its review.
#[derive(Clone, Copy)]
pub(crate) struct Wanted<'a> {
    pub review: &'a ReviewShape,
    pub with_stand_in: bool,
    pub with_namespace: bool,
}

impl Subject {
    /// An object, and the Namespace that it is in.
    pub fn new(projection: &Projection, namespace: Namespace) -> Self {
        let object = projection.expand();
        let names = Names::of_projection(&object);
        let name = &names.name;
        // A message is trimmed, and one with a line break is replaced.
        let is_plain = name.len() >= MIN_STAND_IN && name.bytes().all(|b| b.is_ascii_graphic());
        Self {
            stand_in: STAND_IN.get(..name.len()).filter(|_| is_plain),
            replicas: Rc::new(Replicas {
                first: object.clone(),
                result: RefCell::default(),
            }),
            difference: None,
            object,
            names,
            namespace,
            is_generated: false,
            implied: OnceCell::new(),
            pod: OnceCell::new(),
            locates: false,
            renamed: OnceCell::new(),
        }
    }

    /// Lets it share results with an object of the same kind, if the two may be replicas.
    pub fn after(mut self, previous: &Self) -> Self {
        let (own, other) = (&self.names, &previous.names);
        if (&own.gvk, &own.namespace, &own.generate_name)
            == (&other.gvk, &other.namespace, &other.generate_name)
            && self.stand_in.is_some()
            && self.stand_in == previous.stand_in
            && let Some(difference) = Difference::between(&previous.replicas.first, &self.object)
        {
            let known = previous.difference.clone().filter(|it| **it == difference);
            self.difference = known.or_else(|| Some(difference.into()));
            self.replicas = previous.replicas.clone();
        }
        self
    }

    /// What the memo `key` found in the first of its replicas. `rests_on` gives the fields that the
    /// findings depend on, in which the two must not differ.
    pub(crate) fn shared_result<'a>(
        &self,
        key: [u64; 2],
        rests_on: impl FnOnce(&Findings) -> [&'a Selection; 2],
    ) -> Option<Findings> {
        let mut shared = self.replicas.result.borrow_mut();
        let shared = shared.as_mut().filter(|it| it.key == key)?;
        let [own, unseen] =
            [&self.difference, &shared.unseen].map(|it| it.as_ref().map(Rc::as_ptr));
        if own != unseen {
            if self.differs_in(rests_on(&shared.found)) {
                return None;
            }
            shared.unseen.clone_from(&self.difference);
        }
        Some(shared.found.clone())
    }

    /// Leaves a verdict to its replicas, unless `read` can tell it from the first of them.
    pub(crate) fn share(&self, key: [u64; 2], read: [&Selection; 2], verdict: &Verdict) {
        if Rc::strong_count(&self.replicas) > 1 && !self.differs_in(read) {
            let (found, unseen) = (Findings::of(verdict), None);
            (self.replicas.result).replace(Some(SharedResult { key, found, unseen }));
        }
    }

    fn differs_in(&self, selections: [&Selection; 2]) -> bool {
        let shows = |it: &Rc<Difference>| selections.iter().any(|part| it.shows_in(part));
        self.difference.as_ref().is_some_and(shows)
    }

    /// Marks it as made by an ExpansionTemplate, for `match.source`.
    pub fn generated(mut self) -> Self {
        self.is_generated = true;
        self
    }

    /// Has verdicts on it name the [fields at fault](Verdict::fields), which takes further runs.
    pub fn locating(mut self, locates: bool) -> Self {
        self.locates = locates;
        self
    }

    pub(crate) fn to_json(&self) -> Value {
        self.object.to_json(&WHOLE)
    }

    /// `complete` changes the audit's request, which is made only if the code reads it.
    pub(crate) fn with_cel<T>(
        &self,
        wanted: Wanted,
        complete: &dyn Fn(&mut Value),
        read: impl FnOnce(policy_cel::Review) -> T,
    ) -> T {
        let (object, _, namespace) = self.shown(wanted);
        let request = || {
            let mut request = Review::of_object(object.to_json(&Reads::default())).into_json();
            complete(&mut request);
            request
        };
        let root = object.root(&wanted.review.object);
        let mut review = policy_cel::Review::of_audit(root, namespace, &request);
        review.is_secret = self.names.gvk.kind == "Secret";
        read(review)
    }

    pub(crate) fn with_rego<T>(&self, wanted: Wanted, read: impl FnOnce(&Document) -> T) -> T {
        let (object, stand_in, namespace) = self.shown(wanted);
        let object = Document::from_projection(object, &wanted.review.object);
        read(&(wanted.review).for_rego(object, &self.names, stand_in, namespace))
    }

    /// The object, its stand-in and its Namespace, as a policy gets them.
    fn shown(&self, wanted: Wanted) -> (&Expanded, Option<&str>, Option<&Value>) {
        let stand_in = self.stand_in.filter(|_| wanted.with_stand_in);
        let rename = |name| self.object.overwritten(&["metadata"], "name", name);
        let renamed = stand_in.map(|name| self.renamed.get_or_init(|| rename(name)));
        let namespace = self.namespace.known().filter(|_| wanted.with_namespace);
        (renamed.unwrap_or(&self.object), stand_in, namespace)
    }
}
