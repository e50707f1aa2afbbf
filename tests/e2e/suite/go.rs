//! `go test`.

use super::*;

const PRICE: &str = "package shop

func rate(count int) int {
	if count > 10 { // @fault
		return 80
	}
	return 100
}

func Price(count, each int) int {
	return count * each * rate(count) / 100
}
";

const TESTS: &str = r#"package shop

import "testing"

func TestPrice(t *testing.T) {
	for _, row := range []struct{ name string; count, want int }{
		{"nine", 9, 450}, {"ten (+0)", 10, 400}, {"eleven", 11, 440}, {"one", 1, 50},
	} {
		t.Run(row.name, func(t *testing.T) {
			if got := Price(row.count, 50); got != row.want {
				t.Errorf("got %d, want %d", got, row.want) // @check
			}
		})
	}
}

func TestLater(t *testing.T) { t.Skip() }
"#;

#[test]
fn a_subtest_is_diagnosed_and_the_output_is_the_usual_one() {
    let scratch = Scratch::new();
    scratch.write("go.mod", "module example.com/shop\n\ngo 1.19\n");
    scratch.write("shop/price.go", PRICE);
    scratch.write("shop/price_test.go", TESTS);
    scratch.write(
        "till/till_test.go",
        "package till\nimport \"testing\"\nfunc TestTill(t *testing.T) { t.Log(1) }\n",
    );
    let command = ["go", "test", "-count=1", "-p=1", "./..."];
    let outcome = test(&scratch, &["--json"], &command).run().expect_status(1);
    let usual = scratch.command("go").args(&command[1..]).run().expect_status(1);
    let without_times =
        |text: &str| regex::Regex::new(r"\d+\.\d+s").unwrap().replace_all(text, "").into_owned();
    assert_eq!(without_times(&outcome.program_stderr()), without_times(&usual.stdout));

    let report = outcome.json();
    let expected = [
        "TestLater=skipped",
        "TestPrice/eleven=pass",
        "TestPrice/nine=pass",
        "TestPrice/one=pass",
        "TestPrice/ten_(+0)=fail",
        "TestPrice=fail",
        "TestTill=pass",
    ];
    assert_eq!(verdicts(&report), expected);
    let [failed] = &report["failures"].as_array().unwrap()[..] else { panic!("{report:#}") };
    assert_at(&failed["failure"], &scratch, "shop/price_test.go", "check");
    assert_has(&failed["failure"]["message"], &["got 500, want 400"]);
    assert_at(&failed["suspects"][0], &scratch, "shop/price.go", "fault");

    scratch.write(
        "till/speed_test.go",
        "package till\nimport \"testing\"\nfunc BenchmarkTill(b *testing.B) {}\n",
    );
    test(&scratch, &[], &["go", "test", "-run", "^$", "-bench", ".", "-benchtime=1x", "./till"])
        .run()
        .success()
        .expect_stdout("BenchmarkTill");

    scratch.write("shop/price.go", "package shop\nfunc broken(");
    test(&scratch, &[], &["go", "test", "./shop"])
        .run()
        .expect_status(2)
        .expect_stderr("the build failed");
}
