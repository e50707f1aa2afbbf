//! What clients ask beyond a value's text: locals, children, extents, lines to step by, and errors.

use ttd_symbols::{Address, Format, Target, TargetRegister};

use crate::build::build;
use crate::state::stops;

#[test]
fn locals_children_and_extents() {
    let built = build("values.c", "gcc -g");
    let stops = stops(&built);
    let (core, frame) = (&stops[0].core, &stops[0].frames[0]);
    let program = &core.program;
    let value = |text: &str| program.evaluate(core, frame, text).unwrap();

    let names: Vec<_> = program.locals(core, frame).into_iter().map(|local| local.name).collect();
    assert_eq!(
        names.join(" "),
        "count list calls bits record mode letter ratio squares callback missing wild"
    );
    let inner = program.locals(&stops[1].core, &stops[1].frames[0]);
    let counts: Vec<_> = inner.iter().filter(|local| local.name == "count").collect();
    assert!(matches!(counts[..], [only] if !only.is_parameter));

    let labels = |text: &str, range| {
        let children = value(text).children(program, core, range);
        children.into_iter().map(|child| child.label).collect::<Vec<_>>()
    };
    assert_eq!(labels("record", 0..99), ["name", "tag", "corners", "", "colour"]);
    assert_eq!(labels("many", 298..400), ["[298]", "[299]"]);
    assert_eq!(labels("list", 0..9), ["*"]);
    assert_eq!(value("list->next->next").child_count(program, core), 0);
    assert_eq!(value("record.name").type_name(), "const char *");
    assert_eq!(value("grid").type_name(), "int [2][3]");
    assert_eq!(value("stderr->_fileno").bits(core), Some(Ok(2)));

    let start = value("&bits").bits(core).unwrap().unwrap() as u64;
    assert_eq!(value("bits.wide").memory(), Some(Address(start + 1)..Address(start + 6)));
    assert_eq!(value("squares").memory().map(|bytes| bytes.end.0 - bytes.start.0), Some(16));
    assert_eq!(value("count + 1").memory(), None);

    let short = Format { elements: 2, hide_addresses: true, ..Format::default() };
    assert_eq!(value("many").text(program, core, &short), "{0, 0, ... (300 in all)}");
    assert_eq!(value("*list").text(program, core, &short), "{value = 1, next = <pointer>}");

    let condition = |text| program.compile_condition(frame.point, text).unwrap().test(core);
    assert_eq!(condition("list->next && count == 4"), Ok(true));
    assert_eq!(condition("ratio - 2.5"), Ok(false));
    assert!(condition("*wild").is_err());

    let call = program.calls(core).next().unwrap();
    assert_eq!(call.return_address, Some(stops[0].frames[1].pc));
    assert_eq!(call.cfa.unwrap().0, core.register(TargetRegister::RBP).unwrap() as u64 + 16);
    let line = program.line_at(frame.pc).unwrap();
    assert!(line.begins_statement && line.code.start == frame.pc);
    assert!(program.line_at(line.code.end).unwrap().location.line > line.location.line);
    assert!(
        program
            .statements_of_function(frame.pc)
            .iter()
            .any(|statement| statement.address == line.code.end)
    );
    assert!(
        program.find_function("malloc").unwrap().iter().all(|function| function.name == "malloc")
    );
}

#[test]
fn a_bad_expression_points_at_its_bad_part() {
    let stop = &stops(&build("values.c", "gcc -g"))[0];
    assert_eq!(
        stop.show(0, "1 + cuont"),
        "there is no variable named cuont here; did you mean count?\n  1 + cuont\n      ^^^^^"
    );
    let deep = "(".repeat(5000);
    for (text, bad_part, message) in [
        ("list->nxet", "nxet", "struct node has no field nxet; did you mean next?"),
        ("count = 4", "=", "to compare, write =="),
        ("count++", "++", "cannot be changed"),
        ("(count", "", "expected )"),
        ("1 + *ratio", "ratio", "expected a pointer"),
        ("record + 1", "record", "this has type struct record"),
        ("ratio % 2", "ratio % 2", "does not apply to double and int"),
        ("grid[1.5]", "1.5", "expected an integer"),
        ("&bits.low", "bits.low", "no address"),
        ("(struct nod *)list", "struct nod", "no type named struct nod"),
        ("count == \"é\"", "count", "text cannot be compared with int"),
        ("abs(count)", "abs", "cannot be called"),
        ("$rox", "$rox", "no register"),
        ("09", "09", "not a valid number"),
        ("'a", "'a", "closing quote"),
        ("", "", "expected a name"),
        (&deep, "(", "nested too deeply"),
    ] {
        let error = stop.core.program.evaluate(&stop.core, &stop.frames[0], text).unwrap_err();
        assert!(error.message.contains(message), "{text}: {error}");
        assert_eq!(&text[error.span], bad_part, "{text}");
    }
}
