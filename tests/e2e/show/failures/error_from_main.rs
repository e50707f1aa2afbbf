// exit
fn main() -> Result<(), String> {
    let name = String::from("nobody");
    if std::env::args().count() < 2 {
        return Err(format!("no such user as {name}")); // @failure
    }
    Ok(())
}
