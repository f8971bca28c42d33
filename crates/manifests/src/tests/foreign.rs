use crate::{Strictness, read_unless_foreign};

#[test]
fn only_what_is_plainly_another_tools_is_skipped() {
    let cases = [
        ("on: push\njobs: {}", false),
        ("apiVersion: 1\ndatasources: []", false),
        ("kind: pipeline\nsteps: []", false),
        ("- {op: add, path: /spec, value: {kind: a}}", false),
        ("{\n// a comment\n\"compilerOptions\": {},\n", false),
        ("steps:\n  - run: {{ command }}: x", false),
        ("apiVersion: v1\nmetadata: {name: a}", true),
        ("Kind: Pod\napiversion: v1", true),
        ("kind: Pod\nspec: {}", true),
        ("items:\n- {kind: Pod, metadata: {}}", true),
        ("apiVersion: v1\nkind: Pod\n  bad: indent", true),
        ("kind: Pod\nmetadata:\n  name: {{ .Values.name }}", true),
        ("{\"apiVersion\": \"v1\", \"kind\": ", true),
        ("a\0p\0i\0V\0e\0r\0s\0i\0o\0n\0:\0", true),
        ("\"\\x6bind\": Pod\nx: .inf", true),
        ("jobs: {}\n---\n{apiVersion: v1, kind: Pod}", true),
    ];
    let file = tempfile::NamedTempFile::new().unwrap();
    for (text, is_error) in cases {
        std::fs::write(&file, text).unwrap();
        let errors = |strictness| {
            let mut errors = 0;
            let mut count = |part: Result<_, _>| errors += usize::from(part.is_err());
            let is_read = read_unless_foreign(file.path(), strictness, &mut count);
            (is_read, errors > 0)
        };
        assert_eq!(
            errors(Strictness::IfManifest),
            (is_error, is_error),
            "{text}"
        );
        assert_eq!(errors(Strictness::Always), (true, true), "{text}");
    }
}
