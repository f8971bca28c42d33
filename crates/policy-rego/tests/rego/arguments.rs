//! Seeded arguments for each builtin, of the sort that manifests hold, odd ones included.

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use fastrand::Rng;
use hmac::{KeyInit, Mac, SimpleHmac};
use serde_json::{Value, json};

use crate::yaml_writer::Writer;

/// Builtins, and the sort of each of their arguments.
#[rustfmt::skip]
const SIGNATURES: &[(&str, &str)] = &[
    ("abs ceil floor round bits.negate", "number"),
    ("plus minus mul div rem bits.and bits.or bits.xor", "number number"),
    ("bits.lsh bits.rsh", "number small"),
    ("format_int", "number radix"),
    ("numbers.range", "small small"),
    ("numbers.range_step", "small small small"),
    ("product", "numbers"),
    ("sum", "amounts"),
    ("sum", "smalls"),
    ("to_number", "numeral"),
    ("units.parse units.parse_bytes", "quantity"),
    ("all any", "booleans"),
    ("and or minus set_diff", "set set"),
    ("intersection union", "sets"),
    ("array.concat", "array array"),
    ("array.flatten array.reverse", "array"),
    ("array.slice", "array small small"),
    ("max min sort", "collection"),
    ("cast_array cast_boolean cast_null cast_object cast_set cast_string count type_name walk print", "any"),
    ("is_array is_boolean is_null is_number is_object is_set is_string", "any"),
    ("cast_boolean cast_null", "constant"),
    ("eq equal neq", "any any"),
    ("gt gte lt lte", "json json"),
    ("internal.member_2", "scalar any"),
    ("internal.member_3", "key scalar any"),
    ("internal.member_3", "step step keys"),
    ("graph.reachable", "graph keys"),
    ("object.filter object.remove", "object keys"),
    ("object.get", "object lookup scalar"),
    ("object.keys", "object"),
    ("object.subset object.union", "object object"),
    ("object.subset", "collection collection"),
    ("object.union_n", "objects"),
    ("json.filter json.remove", "object paths"),
    ("json.patch", "object patches"),
    ("json.marshal yaml.marshal", "any"),
    ("json.marshal yaml.marshal", "texts_by_text"),
    ("json.marshal_with_options", "any layout_options"),
    ("json.is_valid json.unmarshal", "json_text"),
    ("yaml.is_valid yaml.unmarshal", "yaml_text"),
    ("base64.encode base64url.encode base64url.encode_no_pad hex.encode urlquery.encode trace", "text"),
    ("crypto.md5 crypto.sha1 crypto.sha256 lower upper trim_space strings.reverse", "text"),
    ("base64.decode base64.is_valid base64url.decode", "base64"),
    ("hex.decode", "hex"),
    ("crypto.hmac.equal crypto.hmac.md5 crypto.hmac.sha1 crypto.hmac.sha256 crypto.hmac.sha512", "text text"),
    ("io.jwt.decode", "token"),
    ("io.jwt.verify_hs256 io.jwt.verify_hs384 io.jwt.verify_hs512", "token key"),
    ("contains startswith endswith indexof indexof_n split strings.count", "text part"),
    ("trim trim_left trim_right trim_prefix trim_suffix", "text part"),
    ("concat", "part texts"),
    ("replace", "text part part"),
    ("strings.any_prefix_match strings.any_suffix_match", "texts texts"),
    ("strings.replace_n", "replacements text"),
    ("substring", "text small small"),
    ("sprintf", "format operands"),
    ("re_match regex.match regex.split", "regex text"),
    ("regex.is_valid", "regex"),
    ("regex.find_n regex.find_all_string_submatch_n", "regex text small"),
    ("regex.replace", "text regex replacement"),
    ("regex.template_match", "template name open close"),
    ("glob.match", "glob delimiters name"),
    ("glob.quote_meta", "glob"),
    ("net.cidr_contains net.cidr_intersects net.cidr_overlap", "network network"),
    ("net.cidr_is_valid", "network"),
    ("net.cidr_expand", "small_network"),
    ("net.cidr_merge", "subnets"),
    ("net.cidr_contains_matches", "named_networks named_networks"),
    ("semver.compare", "version version"),
    ("semver.is_valid", "version"),
    ("time.now_ns", ""),
    ("time.add_date", "instant small small small"),
    ("time.clock time.date time.format time.weekday", "zoned"),
    ("time.diff", "zoned zoned"),
    ("time.parse_duration_ns", "duration"),
    ("time.parse_rfc3339_ns", "timestamp"),
    ("time.parse_ns", "layout_and_time"),
    ("uri.is_valid uri.parse", "uri"),
    ("urlquery.decode urlquery.decode_object", "query"),
    ("urlquery.encode_object", "texts_by_text"),
    ("uuid.parse", "uuid"),
];

/// Layouts of `time`, each with a text that fits it.
#[rustfmt::skip]
const TIMES: &[(&str, &str)] = &[
    ("RFC3339", "2024-02-29T10:20:30+01:00"), ("RFC3339Nano", "2024-02-29T10:20:30.25Z"),
    ("ANSIC", "Thu Feb  9 10:20:30 2024"), ("UnixDate", "Thu Feb 29 10:20:30 CET 2024"),
    ("RubyDate", "Thu Feb 29 10:20:30 -0330 2024"), ("RFC822", "29 Feb 24 10:20 GMT+3"),
    ("RFC822Z", "02 Jan 69 15:04 +0200"), ("RFC850", "Thursday, 29-Feb-24 10:20:30 UTC"),
    ("RFC1123", "Thu, 29 Feb 2024 10:20:30 GMT"), ("RFC1123Z", "thu, 29 FEB 2024 10:20:30 +0000"),
    ("2006-01-02", "2024-02-29"), ("20060102150405", "20240229102030"), ("2006-01", "2024-12"),
    ("1/2/06 3:4:5 PM", "2/29/24 12:2:3 AM"), ("January 2, 2006 03pm", "March 1, 2024 04pm"),
    ("2006 002 15:04:05.000", "2024 060 01:02:03.450"), ("_2006 __2 05,999 Z07", "_2023  60 07,5 -03"),
    ("2006-01-02 15:04:05 -07:00:00 MST", "1970-01-01 00:00:00 +01:02:03 CEST"),
    ("2006 Z070000 Z0700 -07 Month", "2024 Z +0100 -02 Month"), ("15:04", "10:20"),
];

/// The arguments of one call, each in the form that the test's policy reads.
pub fn call(builtin: &str, random: &mut Rng) -> Value {
    let has_it = |(names, _): &&(&str, &str)| names.split(' ').any(|name| name == builtin);
    let signature = random.choice(Vec::from_iter(SIGNATURES.iter().filter(has_it)));
    let (_, sorts) = signature.unwrap_or_else(|| panic!("{builtin} has no generator"));
    let mut this = Generator(random);
    if *sorts == "layout_and_time" {
        let (layout, time) = TIMES[this.0.usize(..TIMES.len())];
        return json!([{"value": layout}, {"value": this.mistype(time.into(), "0|1|3|9| |.5|Z|T|-|:|")}]);
    }
    if builtin == "regex.template_match" {
        // OPA remembers a template without its delimiters, so each call gets one of its own.
        let start = this.0.u64(..);
        let [template, name, open, close] =
            ["template", "name", "open", "close"].map(|it| this.string(it));
        let arguments = [
            format!("{start}{template}"),
            format!("{start}{name}"),
            open,
            close,
        ];
        return arguments
            .into_iter()
            .map(|it| json!({"value": it}))
            .collect();
    }
    let argument = |sort| match this.0.u8(..25) {
        0 => json!({"value": this.literal(r#"null|true|1|"1"|""|[]|["a"]|{}|{"a": 1}"#)}),
        // OPA crashes when it reverses a string that is not UTF-8.
        _ if matches!(builtin, "strings.reverse" | "strings.any_suffix_match") => {
            json!({"value": this.value(sort)})
        }
        _ => this.argument(sort),
    };
    sorts.split_whitespace().map(argument).collect()
}

struct Generator<'a>(&'a mut Rng);

impl Generator<'_> {
    /// One of the choices, which `|` separates. In a choice, `¦` stands for `|`.
    fn pick(&mut self, choices: &str) -> String {
        let choice = self.0.choice(Vec::from_iter(choices.split('|')));
        choice.unwrap().replace('¦', "|")
    }

    fn literal(&mut self, choices: &str) -> Value {
        serde_json::from_str(&self.pick(choices)).unwrap()
    }

    /// Up to `most` choices in a row.
    fn join(&mut self, choices: &str, most: usize) -> String {
        (0..self.0.usize(..=most))
            .map(|_| self.pick(choices))
            .collect()
    }

    /// One choice from each list.
    fn each(&mut self, lists: &[&str]) -> String {
        lists.iter().map(|choices| self.pick(choices)).collect()
    }

    /// Now and then puts one of the choices into the text, or over one of its characters.
    fn mistype(&mut self, mut text: String, choices: &str) -> String {
        while self.0.u8(..3) == 0 {
            let at = text.floor_char_boundary(self.0.usize(..=text.len()));
            let end = text.ceil_char_boundary((at + self.0.usize(..2)).min(text.len()));
            text.replace_range(at..end, &self.pick(choices));
        }
        text
    }

    fn bytes(&mut self) -> Vec<u8> {
        let pieces: [&[u8]; 7] = [
            b"a",
            b"Ab",
            b"\xff",
            b"\xe2\x82",
            b"\xc3\xa9",
            b"\0",
            b"\xfb\xef>",
        ];
        (0..self.0.usize(..4))
            .flat_map(|_| self.0.choice(pieces).unwrap())
            .copied()
            .collect()
    }

    fn list(&mut self, sort: &str) -> Value {
        (0..self.0.usize(..4)).map(|_| self.value(sort)).collect()
    }

    fn map(&mut self, keys: &str, values: &str) -> Value {
        (0..self.0.usize(..4))
            .map(|_| (self.string(keys), self.value(values)))
            .collect()
    }

    fn json(&mut self, levels: u32) -> Value {
        let count = self.0.usize(..4);
        match self.0.u8(..if levels == 0 { 1 } else { 3 }) {
            0 => self.value("scalar"),
            1 => (0..count).map(|_| self.json(levels - 1)).collect(),
            _ => (0..count)
                .map(|_| (self.string("key"), self.json(levels - 1)))
                .collect(),
        }
    }

    fn argument(&mut self, sort: &str) -> Value {
        match (sort, self.0.u8(..10)) {
            ("text" | "part" | "any", 0) => json!({"bytes": STANDARD.encode(self.bytes())}),
            ("texts" | "operands" | "any", 1) => {
                json!({"each_bytes": [STANDARD.encode(self.bytes())]})
            }
            ("set", _) => json!({"set": self.list("scalar")}),
            ("sets", _) => json!({"sets": self.list("scalars")}),
            ("any" | "collection", 2 | 3) => json!({"set": self.list("json")}),
            (
                "numbers" | "amounts" | "booleans" | "keys" | "paths" | "texts" | "subnets",
                2 | 3,
            ) => {
                json!({"set": self.value(sort)})
            }
            ("texts", 4) => self.argument("text"),
            ("keys", 4) => self.argument("object"),
            _ => json!({"value": self.value(sort)}),
        }
    }

    fn value(&mut self, sort: &str) -> Value {
        match (sort, self.0.u8(..10)) {
            ("scalar", _) => self.literal(r#"null|true|false|0|1|1|2|-1.5|""|"a"|"a"|"b"|"1"|"é""#),
            ("constant", _) => self.literal("null|false"),
            ("small", 0) => self.literal("0.5|-1.5|63|64|100"),
            ("small", _) => self.0.i64(-2..7).into(),
            ("radix", _) => self.literal("2|8|10|10|16|16|3|0|2.5"),
            ("number", 0) => self.literal("2147483648|9007199254740993|9223372036854775807|-9223372036854775808"),
            ("number", 1..4) => self.literal("0.1|0.5|-0.5|1.5|2.5|-2.5|0.25|99.999|1e-7|1234567.5"),
            ("number", 4) => self.literal("1000|1024|65535|1000000|1073741824|-1000"),
            ("number", _) => self.0.i64(-3..12).into(),
            // Fractions that cancel would show OPA's binary rounding, which the manual lists.
            ("amount", _) => serde_json::from_str(self.value("number").to_string().trim_start_matches('-')).unwrap(),
            ("boolean", _) => self.literal(r#"true|true|true|false|1|"true""#),
            ("any", 0) | ("operand", 0..4) => self.value("number"),
            ("any", 1) | ("operand", 4..7) => self.value("text"),
            ("any" | "json" | "operand", _) => self.json(2),
            ("array" | "collection", 0..5) => self.list("scalar"),
            ("array" | "collection", _) => self.list("json"),
            ("object", _) => self.map("key", "json"),
            ("graph", _) => self.map("key", "edges"),
            ("edges", 0) => self.value("scalar"),
            ("edges", _) => self.list("key"),
            ("lookup" | "path", 0..3) => self.list("step"),
            ("step", 0..3) => self.literal("0|1|-1|0.5|null"),
            ("step" | "lookup", _) => self.value("key"),
            ("patches", _) => {
                let (first, second) = (self.value("patch"), self.value("patch"));
                // OPA can crash on a patch that follows one of the whole document.
                match [json!(""), json!([])].contains(&first["path"]) || self.0.bool() {
                    true => json!([first]),
                    false => json!([first, second]),
                }
            }
            ("patch", _) => {
                let operation = self.pick("add|add|add|remove|replace|move|copy|test|Add");
                let mut patch = json!({"op": operation, "path": self.value("path"), "from": self.value("path"), "value": self.json(1)});
                patch.as_object_mut().unwrap().remove(&self.pick("||||||||op|path|from|value"));
                // OPA crashes when a patch removes the whole document.
                if operation == "remove" && [json!(""), json!([])].contains(&patch["path"]) {
                    patch["path"] = "a".into();
                }
                patch
            }
            ("layout_options", _) => self.literal(
                r#"{}|{"pretty": true}|{"indent": " "}|{"prefix": ">", "indent": ""}|{"pretty": false, "indent": " "}|{"pretty": 1}|{"other": 1}"#,
            ),
            ("texts_by_text", _) => self.map("prose", "prose_or_list"),
            ("prose_or_list", 0..3) => self.list("prose"),
            ("prose_or_list", _) => self.value("prose"),
            ("replacements", _) => self.map("part", "part"),
            ("delimiters", _) => self.literal(r#"[]|[]|null|["/"]|["/"]|[".", "/"]|[":"]|["ab"]|[""]|[1]"#),
            ("named_networks", 0..3) => self.value("network"),
            ("named_networks", 3..6) => self.map("key", "network_or_list"),
            ("named_networks", _) => self.list("network_or_list"),
            ("network_or_list", 0) => self.list("network"),
            ("network_or_list", _) => self.value("network"),
            ("instant", 0) => self.literal("0|-1|1.5|1e19|9223372036854775807|-9223372036854775808|1711846800000000000"),
            ("instant", 1..4) => (self.0.i64(0..4_000_000_000) * 1_000_000_000).into(),
            ("instant", _) => self.0.i64(0..4_000_000_000_000_000_000).into(),
            ("zoned", 0..2) => self.value("instant"),
            ("zoned", _) => {
                let zone = self.pick("|UTC|Local|Europe/Paris|America/St_Johns|Asia/Kathmandu|Etc/GMT+5|europe/paris|Mars|+01:00");
                let layout = self.pick(&Vec::from_iter(TIMES.iter().map(|it| it.0)).join("|"));
                let parts = [self.value("instant"), zone.into(), self.mistype(layout, "|0|1|_|.0|.9|e").into(), 1.into()];
                parts[..self.0.choice([1, 2, 2, 3, 3, 3, 4]).unwrap()].into()
            }
            _ if let Some(item) = sort.strip_suffix('s') => self.list(item),
            _ => self.string(sort).into(),
        }
    }

    fn string(&mut self, sort: &str) -> String {
        match sort {
            "key" => self.pick("a|a|a|b|b|0|1|a/b|~|"),
            "path" => self.each(&["|/|/|//", "a|a|b|b|0|a~1b|~0|", "|||/a|/b|/0|/1|/-|/01|/+1|/", "||||/a|/0"]),
            "part" => self.join("a|a|b|.|/| |é|-|\n", 2),
            "name" => self.join("a|a|b|ab|.|/|:|é|-", 4),
            "text" => self.join(
                "a|a|b|ab|A|nginx|1|25|.|/|:|-|_| | |\n|\t|é|ß|İ|ǅ|ᾳ|Σ|K|😀|\u{a0}|\u{85}|\u{2028}|\u{feff}|\u{fffd}|\0|<&>|\"|\\|%|+|~",
                6,
            ),
            "prose" => self.join(
                "a|B|app|1|02|10|.|_|-|/| |: | #|\n|\t|'|\"|é|😀|yes|~|1e3|1:30|2024-02-29|T10:20:30Z|*|---|some words that fill half of a line or so",
                4,
            ),
            "numeral" => self.each(&[
                "||||-|+| ",
                "0|1|12|007|1.5|.5|5.|1000000|9007199254740993|1_000|0x10|0x1p4|Inf|nan|1,5|١|",
                "||||||e3|E-2|e|e400|m|%|\n",
            ]),
            "quantity" => self.each(&[
                "||||||||-|+|\"| ",
                "0|1|12|100|512|007|1.5|0.1|1.1|2.7|0.33|16.123|.5|5.|0.00000001|1e3|1E-2|1e|1.2.3|1_0|1/2|",
                "||m|m|k|K|Ki|M|Mi|Mi|G|G|Gi|gi|GI|T|Ti|P|E|Ei|KB|GiB|mb|b|n|u| Gi|i|\"",
            ]),
            "format" => {
                let directive = ["|a |%% ", "%", "||||+|-| |0|#", "|||||7|.2|9.0|[2]|*", "v|v|v|s|s|d|d|f|e|g|q|x|X|o|b|c|U|t|T|"];
                (0..self.0.usize(1..3)).map(|_| self.each(&directive)).collect()
            }
            "regex" => self.join(
                r"a|a|b|é|k|1|.|.*|-|/|]|[|[^|[a-c]|[^/]+|[[:alpha:]]|(|)|(a)|(b¦)|(?P<n>.)|(?:|(?i)|(?s)|(?m)|(?U)|(?-)|(?ii)|¦|*|+|?|{|}|{2}|{1,}|(a{40}){40}|^|$|\d|\s|\w|\W|\b|\B|\.|\z|\Q|\E|\pL|\p{Greek}|\p{Emoji}|\p{greek}|\x{e9}|\1|(?=a)",
                5,
            ),
            "replacement" => self.join("x|$0|$1|${1}|$n|${n}|$$|$|${|$1x|$é|${a b}|$01|\\1", 3),
            "template" => self.join("a|b|.|/|é|{.*}|{[ab]+}|{a¦b}|{a{1}}|{(a)}|{|}|{(}", 3),
            "open" => self.pick("{|{|{|{|{|{|<|é|}"),
            "close" => self.pick("}|}|}|}|}|}|>|"),
            // OPA crashes on some empty alternatives, so there is no lone `{`.
"glob" if self.0.bool() => self.join("a|a|b|ab|.|/|*|*|**|?|{a,b}", 5),
"glob" => self.join(r"a|a|b|.|/|:|é|*|*|*|**|?|[ab]|[!a]|[a-c]|[a-c.]|[b-a]|[]|{a,b}|{a,b}|{ab,b}|{a*,b*}|{a*,b}|{a,*b}|[!ab]|{a,}|}|[|,|\*|\", 4) + &self.pick("|||||||||{a|{a,b"),
            "base64" => {
                let text = STANDARD.encode(self.bytes());
                let text = if self.0.bool() { text } else { text.replace('/', "_").replace('+', "-").replace('=', "") };
                self.mistype(text, "|=|\n|\r\n| |B|-")
            }
            "hex" => self.join("61|61|C3a9|ff|00|0A|6|g| |0x|+1", 3),
            "token" => {
                let header = self.pick(r#"{"alg":"HS256"}|{"alg":"HS256"}|{"alg":"HS512"}|{"alg":"none"}|{}|{"alg":1}|{"cty":"JWT"}|{"cty":"jwt"}|{"enc":"a"}|[]|a"#);
                let payload = self.pick(r#"{"sub":"a","exp":1700000000}|{"a":[1.5]}|{}|1|e30.e30.YQ|"e30.e30."|"#);
                let signed = [header, payload].map(|part| URL_SAFE_NO_PAD.encode(part)).join(".");
                let signature = match self.0.u8(..3) {
                    0 => sign::<sha2::Sha256>(&signed),
                    1 => sign::<sha2::Sha384>(&signed),
                    _ => sign::<sha2::Sha512>(&signed),
                };
                self.mistype(format!("{signed}.{signature}"), "|.|=|A|\n")
            }
            "json_text" => {
                let odd = r#"1e400|-0|1.0|1E2|12345678901234567890123|"\ud83d"|"\ud83d\ude00"|"\u0000\/"|{"a":1,"a":2}| 1 |01|NaN|{} null|1null"#;
                let text = if self.0.u8(..4) == 0 { self.pick(odd) } else { self.json(2).to_string() };
                self.mistype(text, "| |\n|,|]|}|\"|\\|\t|\u{feff}|//|1")
            }
            "yaml_text" if self.0.u8(..8) == 0 => self.join(
                "a|a: 1|b: |- |\n|\n|  |\t|[|]|{|}|,|\"|#|---|...|¦|&a |*a|key=value|server {|<a b=\"c\">|$x;|%|?|:",
                7,
            ),
            "yaml_text" => {
                let rarity = self.0.choice([6, 15, 40]).unwrap();
                let writer = &mut Writer { random: self.0, rarity };
                let start = writer.pick(&["", "---", "k:", "x: [&a {k: 0}, &b [1]]\nk:"]);
                let (indent, end) = (2 * usize::from(start.ends_with(':')), writer.pick(&["", "\n", "\n---\nb: ["]));
                let text = format!("{start}{}{end}", writer.block(2, indent));
                writer.damage(text)
            }
            "network" => match self.0.u8(..8) {
                0 => self.each(&["::|::1|fd00::|FD00::1|fe80::1%e|::ffff:10.0.0.1|::ffff:0:0", "|/0|/8|/64|/96|/104|/128|/129"]),
                1 => self.each(&["010.0.0.0|10.0.0|10.0.0.256| 10.0.0.0|10.0.0.0|a", "|/8|/08|/0008|/+8|/33|/"]),
                _ => self.each(&["10.0.0.0|10.0.0.1|10.0.0.128|10.0.1.0|192.168.1.1|172.16.0.0|0.0.0.0", "|/0|/8|/16|/24|/24|/25|/25|/32"]),
            },
            // OPA can crash when it merges IPv4 networks with the IPv6 networks around them.
            "subnet" => match self.string("network") {
                network if network.contains(':') => self.each(&["fd00::|fd00::1|fd00:0:0:1::", "|/8|/64|/64|/128"]),
                network => network,
            },
            "small_network" => self.pick(
                "10.0.0.5/30|10.0.0.255/29|10.0.0.1/32|10.0.0.1|fd00::1/126|::1/127|::ffff:10.0.0.1/127|::1.2.3.4/128|a/30",
            ),
            // OPA never ends on two pre-releases that differ only in leading zeros.
            "version" => self.each(&[
                "||||v|v|V| ",
                "1.2.3|1.2.3|1.2.3|1.10.0|0.0.1|01.2.3|1.2|1.2.3.4|1.2.x|1.2.99999999999999999999",
                "|||-rc.1|-rc.2|-rc.10|-rc|-1|-007|-alpine3.19|-gke.100|--1|-|-a..b|-a_b",
                "||||+b|+k3s1|+|+a+b",
            ]),
            "duration" => {
                let part = ["1|1|30|90|0|1.5|.5|5.|0.000000001|2562048|9223372036854775807|1e3|", "h|h|m|m|s|s|ms|us|µs|μs|ns|d|w|y|H| |"];
                self.pick("||||-|+") + &String::from_iter((0..self.0.usize(1..3)).map(|_| self.each(&part)))
            }
            "timestamp" => {
                let text = self.each(&["2024-02-29|2023-12-31|1969-01-01|2262-04-11|0001-01-01", "T10:20:30|T23:59:59|T00:00:00", "||.5|,25|.1234567891", "Z|Z|+01:00|-00:30|+24:00"]);
                self.mistype(text, "|0|2|6|9| |t|z|:")
            }
            "uri" => {
                self.pick("||//|https://|HTTP://|postgres://|a+b://|x://[::1|x://[fe80::1%25|x:")
                    + &self.join("a|B|é|80|.|:|:|/|/|?|#|@|[|]|,| |*|%|%20|%2f|%41|%25|%C3%A9|%ff|%+1|\t|^", 5)
            }
            "query" => self.join("a|a|b|=|=|&|&|;|+| |é|%20|%26|%C3%A9|%ff|%|%z1|?|#", 6),
            "uuid" => {
                let digits = format!("{:032x}", self.0.u128(..));
                let [a, b, c, d, e] = [0..8, 8..12, 13..16, 16..20, 20..32].map(|range| &digits[range]);
                let text = format!("{a}-{b}-{}{c}-{d}-{e}", self.pick("1|2|4|6|7"));
                let text = match self.0.u8(..6) {
                    0 => format!("{{{text}}}"),
                    1 => format!("urn:uuid:{text}"),
                    2 => text.replace('-', "").to_uppercase(),
                    _ => text,
                };
                self.mistype(text, "|0|g|-|é")
            }
            _ => panic!("no argument has the sort {sort}"),
        }
    }
}

/// The signature with the key `a`.
fn sign<D: hmac::digest::Digest + hmac::digest::block_api::BlockSizeUser>(text: &str) -> String {
    let mac = SimpleHmac::<D>::new_from_slice(b"a")
        .unwrap()
        .chain_update(text);
    URL_SAFE_NO_PAD.encode(mac.finalize().into_bytes())
}
