use futures::channel::mpsc::unbounded;

use super::*;

const BY_DIGIT: Index<u32> = Index {
    name: "digit",
    keys: |number| Vec::from_iter(number.to_string().chars().map(key)),
};

fn key(name: impl ToString) -> Key {
    Key::new("", &name.to_string())
}

#[test]
fn an_index_finds_what_a_search_finds_whenever_it_was_built() {
    for seed in 0..50 {
        let (mut random, store) = (fastrand::Rng::with_seed(seed), Store::empty());
        for step in 0..100 {
            let number = (random.u8(..4) > 0).then(|| random.u32(..1000));
            store.set(&key(random.u8(..12)), number);
            if step >= seed {
                let digit = key(random.digit(10));
                let found = store.filter(|number| (BY_DIGIT.keys)(number).contains(&digit));
                let expected = BTreeSet::from_iter(found.into_iter().map(|(key, _)| key));
                assert_eq!(store.keys(&BY_DIGIT, &digit), Vec::from_iter(expected));
            }
        }
    }
}

#[test]
fn a_handler_finds_the_change_in_the_store() {
    let (store, seen) = (Store::empty(), Arc::new(Mutex::new(Vec::new())));
    let (reader, log) = (store.clone(), seen.clone());
    store.on_change(move |change| {
        let found = reader.find(&BY_DIGIT, &key(7)).len();
        log.lock()
            .push((change.before.copied(), change.after.copied(), found));
    });
    for number in [None, Some(7), Some(8), None] {
        store.set(&key("a"), number);
    }
    assert_eq!(
        *seen.lock(),
        [
            (None, Some(7), 1),
            (Some(7), Some(8), 0),
            (Some(8), None, 0)
        ]
    );
}

#[test]
fn a_store_is_current_from_all_of_its_lists_until_a_refusal() {
    let (store, lists) = (Store::empty(), Arc::new(Mutex::new(0)));
    let all = Watches::default();
    let senders = [(); 2].map(|()| {
        let (sender, events) = unbounded();
        store.fill_from(&all, events, true);
        sender
    });
    let count = lists.clone();
    store.on_list(move || *count.lock() += 1);
    let mut watches = all.take();
    let refusal = || WatchEvent::Failed {
        problem: String::new(),
        forbidden: true,
    };
    let object = || WatchEvent::Applied(key("a"), Some(1));
    // The watch and its event. Then whether controllers run, the store is current, and the lists so far.
    let steps = [
        (0, object(), (false, false, 0)),
        (0, WatchEvent::Listed, (false, false, 1)),
        (1, refusal(), (true, false, 2)),
        (1, refusal(), (true, false, 2)),
        (1, object(), (true, false, 2)),
        (1, WatchEvent::Listed, (true, true, 3)),
        (0, refusal(), (true, false, 4)),
        (0, object(), (true, true, 4)),
    ];
    for (step, (watch, event, expected)) in steps.into_iter().enumerate() {
        senders[watch].unbounded_send(event).unwrap();
        assert!((&mut watches[watch]).now_or_never().is_none());
        let runs = all.listed().now_or_never().is_some();
        assert_eq!(
            (runs, store.is_current(), *lists.lock()),
            expected,
            "{step}"
        );
    }
}
