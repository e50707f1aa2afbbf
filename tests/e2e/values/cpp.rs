//! The containers of both C++ libraries, and the dynamic type of an object.

use super::*;

#[test]
fn values_are_as_the_library_gives_them() {
    for recipe in ["g++", "clang++ -fstandalone-debug", "clang++ -stdlib=libc++ -fstandalone-debug"]
    {
        let scratch =
            record("library.cc", include_str!("cpp_library.cc"), &format!("{recipe} -std=c++17"));
        let moment = format!("{}#1", marked(&scratch, "library.cc", "shown"));
        assert_shown_as_printed(&scratch, &moment);

        let words = [&*moment, "shape", "*plain", "first.1"];
        let values = &ask(&scratch, "show", &words).success().json()["values"];
        assert_eq!(values["first.1"], "<not the variant held>");
        let [whole, plain] = ["shape", "*plain"].map(|it| values[it].as_str().unwrap());
        assert!(whole.ends_with("radius = 5}") && !plain.contains("radius"), "{values}");
        let class = whole.split_once(' ').unwrap().0.trim_matches(['(', ')']);
        crate::gdb::debug(&scratch, &moment, &["set print object on", "print &shape"])
            .expect_stdout(&format!("= ({class} *) 0x"));
    }
}
