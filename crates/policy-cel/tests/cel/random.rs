//! Seeded random inputs. The engine reports a panic as an error, so these look for that.

use fastrand::Rng;
use serde_json::json;

use crate::{compile, evaluate, review, validating};

const OPERANDS: &str = "0 ; -1 ; 2 ; 9223372036854775807 ; -9223372036854775808 ; 0u ; \
    18446744073709551615u ; 0.5 ; 1e308 ; 0.0 / 0.0 ; '' ; 'é' ; 'héllo' ; b'\\xff' ; null ; true ; \
    [] ; [2, 1] ; ['a', 'é'] ; {} ; {1: 2} ; object.spec ; object.spec.mixed ; object.?kind ; \
    duration('-2562047h') ; timestamp('9999-12-31T23:59:59+00:01') ; quantity('-9e2000000000')";

const FORMS: &str = "@ + @ ; @ - @ ; @ * @ ; @ / @ ; @ % @ ; -@ ; @ < @ ; @ == @ ; @ in @ ; @[@] ; \
    @[?@] ; {@: @, @: @} ; int(@) ; uint(@) ; string(@) ; timestamp(@) ; @.charAt(@) ; \
    @.substring(@, @) ; @.indexOf(@, @) ; @.lastIndexOf(@, @) ; @.split(@, @) ; @.join(@) ; \
    @.replace(@, @, @) ; @.slice(@, @) ; @.flatten(@) ; [@, @, @].sort() ; [@, @].sum() ; \
    [@, @].max() ; @.sortBy(x, @) ; @.transformMapEntry(k, v, {@: v}) ; @.getDayOfYear(@) ; \
    @.add(@) ; @.compareTo(@) ; '%s %x'.format([@, @]) ; '%f %e'.format([@, @])";

fn pick<'a>(rng: &mut Rng, choices: &'a str) -> &'a str {
    rng.choice(choices.split(" ; ").collect::<Vec<_>>())
        .unwrap()
}

fn expression(rng: &mut Rng, depth: u8) -> String {
    let choices = if depth == 0 { OPERANDS } else { FORMS };
    let mut parts = pick(rng, choices).split('@');
    let mut text = parts.next().unwrap().to_owned();
    for part in parts {
        let below = rng.u8(..depth);
        text += &format!("dyn({}){part}", expression(rng, below));
    }
    text
}

#[test]
fn no_operands_cause_a_panic() {
    let (mut rng, review) = (Rng::with_seed(1), review());
    let mut values = 0;
    for round in 0..3000 {
        let text = expression(&mut rng, 1 + u8::from(round % 4 == 0));
        let program = compile(&validating(&format!("[{text}].size() == 1")));
        let errors = format!("{:?}", program.compile_errors());
        assert!(!errors.contains("internal error"), "{text}: {errors}");
        let outcome = evaluate(&program, &review);
        assert_eq!(outcome.error, None, "{text}");
        values += usize::from(outcome.messages.is_empty());
    }
    assert!(values > 200, "only {values} expressions had a value");
}

#[test]
fn no_text_causes_a_parser_to_panic() {
    const PIECES: &str = "0 ; 1 ; 99999999999999999999 ; . ; - ; + ; e ; E ; i ; h ; é ; % ; %4 ; s ; \
        f ; : ; / ; // ; ? ; # ; @ ; = ; [ ; ] ; ( ; ) ; { ; } ; \\ ; x ; p ; Q ; ^ ; * ; , ; T ; Z ; \
        2024-01-31T ; 23:59:59 ; a:// ; [: ; :]";
    let calls = [
        "quantity(@).add(1).asApproximateFloat()",
        "duration(@)",
        "string(timestamp(@))",
        "timestamp(0).getHours(@)",
        "url(@).getQuery()",
        "url(@).getEscapedPath() + url(@).getHostname()",
        "cidr(@).masked()",
        "semver(@, true)",
        "@.findAll(@)",
        "@.format([1.5])",
        "['uuid', 'datetime', 'dns1123LabelPrefix'].map(f, format.named(f).value().validate(@))",
    ];
    let validation =
        |call: &str| json!({"expression": format!("[{}] == []", call.replace('@', "object"))});
    let program = compile(&json!({"validations": calls.map(validation)}));
    assert_eq!(program.compile_errors(), []);
    let mut rng = Rng::with_seed(2);
    for round in 0..5000 {
        let text: String = (0..rng.u8(..7)).map(|_| pick(&mut rng, PIECES)).collect();
        let outcome = evaluate(&program, &json!({"object": text}));
        assert_eq!(
            (outcome.messages.len(), outcome.error),
            (calls.len(), None),
            "{text}"
        );
        if round % 10 == 0 {
            let errors = format!("{:?}", compile(&validating(&text)).compile_errors());
            assert!(!errors.contains("internal error"), "{text}: {errors}");
        }
    }
}
