//! The files for a CI job.

use super::*;

#[test]
fn the_summary_the_annotations_and_the_pack_name_the_line_and_hold_no_secret() {
    const SECRET: &str = "Zq8vR2mK9xW4pL7nT3yB6cH1";
    let scratch = Scratch::new();
    let tests = PRICE_TESTS.replace("400); }", r#"400, "``` <b>[a](b)"); }"#);
    write_crate(&scratch, "my shop", "shop", &[PRICE, &tests].concat());
    scratch.write("summary.md", "Earlier\n");
    let options = ["--markdown", "summary.md", "--sarif", "out/ttd.sarif", "--pack", "out/bug.ttd"];
    let command = ["cargo", "test", "--manifest-path", "my shop/Cargo.toml"];
    test(&scratch, &options, &command).env("DEPLOY_TOKEN", SECRET).run().expect_status(1);

    let summary = scratch.read("summary.md");
    assert!(
        summary.starts_with("Earlier\n\n## ttd: 1 of 5 tests failed\n")
            && summary.contains("if count > 10"),
        "{summary}"
    );
    use pulldown_cmark::{Event, Tag};
    let is_markup = |event: Event<'_>| {
        matches!(event, Event::InlineHtml(_) | Event::Start(Tag::Link { .. } | Tag::HtmlBlock))
    };
    assert!(!pulldown_cmark::Parser::new(&summary).any(is_markup), "{summary}");

    let sarif: Value = serde_json::from_str(&scratch.read("out/ttd.sarif")).unwrap();
    let place = &sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"];
    assert_eq!(place["artifactLocation"]["uri"], "my%20shop/src/lib.rs");
    assert_eq!(
        place["region"]["startLine"],
        marker_line(scratch.path("my shop/src/lib.rs"), "fault")
    );

    assert_has(&scratch.run_info("out/bug.ttd:tests::ten")["redacted"], &["DEPLOY_TOKEN"]);
    let diff = scratch.ttd(&["diff", "out/bug.ttd", "--json"]).run().expect_status(1).json();
    assert_at(&diff["suspects"][0], &scratch, "my shop/src/lib.rs", "fault");
}

#[test]
fn a_credential_in_an_assertion_stays_out_of_the_summary_and_the_annotations() {
    const SECRET: &str = "Zq8vR2mK9xW4pL7nT3yB6cH1";
    let scratch = Scratch::new();
    write_crate(
        &scratch,
        ".",
        "shop",
        r#"#[test] fn token() { assert_eq!(std::env::var("DEPLOY_TOKEN").unwrap(), "other"); }"#,
    );
    let options = ["--markdown", "summary.md", "--sarif", "ttd.sarif", "--pack", "bug.ttd"];
    let outcome = test(&scratch, &options, &["cargo", "test"]).env("DEPLOY_TOKEN", SECRET).run();
    outcome.expect_status(1).expect_stderr("there is no pack");
    for text in ["summary.md", "ttd.sarif"].map(|name| scratch.read(name)) {
        assert!(text.contains("other") && !text.contains(SECRET), "{text}");
    }
    assert!(!scratch.path("bug.ttd").exists());
}
