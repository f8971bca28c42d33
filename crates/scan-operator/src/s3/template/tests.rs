use super::*;
use crate::fixtures::scan;

#[test]
fn supported_actions_render_and_others_are_refused() {
    let scan = scan(serde_json::json!({"metadata": {"labels": {"team": "red"}}}));
    for (template, expected) in [
        (Template::DEFAULT, Some("scan-uid-1/f.xml")),
        (
            "{{.Scan.ObjectMeta.Namespace}}/{{ .Scan.Name }}/{{.Filename}}",
            Some("lab/web/f.xml"),
        ),
        (
            "a {{- .Scan.Spec.ScanType -}} /{{ .Filename }}",
            Some("anmap/f.xml"),
        ),
        (
            r#"{{ index .Scan.Labels "team" }}{{ index .Scan.Labels "no" }}/{{ .Filename }}"#,
            Some("red/f.xml"),
        ),
        ("{{ .Scan.UID }}", None),
        ("{{ .Filename", None),
        ("{{ if .Scan.Name }}{{ .Filename }}{{ end }}", None),
        ("{{ index .Scan.Labels \" }}{{ .Filename }}", None),
        ("{{ .Scan.Status.State }}{{ .Filename }}", None),
    ] {
        let rendered = Template::parse(template)
            .ok()
            .map(|parsed| parsed.render(&scan, "f.xml"));
        assert_eq!(rendered.as_deref(), expected, "{template}");
    }
}

/// What a user can put into a Scan is text, however much it looks like a template.
const LABEL: &str = "{{ .Filename }}";

fn labelled_scan() -> Scan {
    scan(serde_json::json!({"metadata": {"labels": {"k": LABEL}, "annotations": {"a/b": "é"}}}))
}

#[test]
fn any_mix_of_text_and_actions_renders_part_by_part() {
    let actions = [
        (".Filename", "f.xml"),
        (".Scan.UID", "uid-1"),
        (".Scan.ObjectMeta.Name", "web"),
        (".Scan.Namespace", "lab"),
        (".Scan.Spec.ScanType", "nmap"),
        ("index .Scan.Labels \"k\"", LABEL),
        ("index\t.Scan.Annotations  `a/b`", "é"),
        ("index .Scan.Labels \"absent\"", ""),
    ];
    let texts = ["", "/", "a b", "}}", "{ x", "-", "é", "\"", ".Filename"];
    let (mut random, scan) = (fastrand::Rng::with_seed(3), labelled_scan());
    for _ in 0..2000 {
        let (mut template, mut expected, mut has_filename) = (String::new(), String::new(), false);
        for _ in 0..random.usize(..5) {
            let (text, (action, value)) = (
                random.choice(texts).unwrap(),
                random.choice(actions).unwrap(),
            );
            let open = random.choice(["{{", "{{ ", " \n{{- "]).unwrap();
            let close = random.choice(["}}", "\t}}", " -}}\t "]).unwrap();
            template.extend([text, open, action, close]);
            expected.extend([text, value]);
            has_filename |= action == ".Filename";
        }
        let rendered = Template::parse(&template)
            .ok()
            .map(|parsed| parsed.render(&scan, "f.xml"));
        assert_eq!(rendered, has_filename.then_some(expected), "{template:?}");
    }
}

#[test]
fn a_damaged_template_is_refused_or_still_tells_files_apart() {
    let whole: Vec<char> = r#"é{{- index .Scan.Labels "k" -}} /{{ .Scan.UID }}/{{ .Filename }}"#
        .chars()
        .collect();
    let (mut random, scan) = (fastrand::Rng::with_seed(4), labelled_scan());
    let mut accepted = 0;
    for _ in 0..3000 {
        let mut damaged = whole.clone();
        let start = random.usize(..damaged.len());
        let end = (start + random.usize(..4)).min(damaged.len());
        damaged.splice(
            start..end,
            random.choice(['{', '}', '-', ' ', '"', '`', '\\', '.', 'é', '\0']),
        );
        let text = String::from_iter(damaged);
        if let Ok(template) = Template::parse(&text) {
            assert_ne!(
                template.render(&scan, "a"),
                template.render(&scan, "b"),
                "{text}"
            );
            accepted += 1;
        }
    }
    assert!((100..2900).contains(&accepted), "{accepted}");
}
