//! gdb as front ends drive it: with `-i=mi`, and with commands that return before the program stops.

use super::recorded;

const ENDLESS: &str = "
void turn(long count) {}
int main(void) {
    for (long count = 0; count < 300000000; count++) turn(count);
}";

#[test]
fn a_front_end_can_turn_async_on_and_interrupt() {
    let scratch = recorded("long.c", ENDLESS);
    let gdb = scratch
        .ttd(&["gdb", "run.ttd", "--at", "turn#3", "--", "-nx", "-i=mi"])
        .spawn_on_terminal();
    for (commands, answer) in [
        ("1-gdb-set mi-async on", "1^done"),
        ("2-gdb-show mi-async", r#"2^done,value="on""#),
        ("3-data-evaluate-expression count", r#"3^done,value="2""#),
        ("-break-insert turn\n-exec-continue --reverse", r#"reason="breakpoint-hit""#),
        ("4-data-evaluate-expression count", r#"4^done,value="1""#),
        ("-break-condition 1 count * 1.5 < 0\n5-exec-continue", "5^running"),
        ("-exec-interrupt", r#"signal-name="SIGINT""#),
        ("6-gdb-exit", "6^exit"),
    ] {
        gdb.type_keys(&format!("{commands}\n"));
        gdb.wait_for_stdout(answer);
    }
    gdb.wait().success();
}
