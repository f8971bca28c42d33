//! The panic hook belongs to the whole process, so this test has a process of its own.

use std::panic;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[test]
fn only_the_yaml_parsers_panics_are_kept_from_the_hook() {
    static REPORTED: AtomicUsize = AtomicUsize::new(0);
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        REPORTED.fetch_add(1, Relaxed);
        print(panic);
    }));

    for text in ["[!a, b]", "{a: !!str, b: 1}", "[!<a>, b]"] {
        let error = go_compat::yaml::unmarshal(text).unwrap_err();
        assert_eq!(error.problem, "a tag needs a space after it", "{text}");
        assert_eq!(REPORTED.load(Relaxed), 0, "{text}");
    }
    panic::catch_unwind(|| panic!("a fault of ours")).unwrap_err();
    assert_eq!(REPORTED.load(Relaxed), 1);
}
