//! Prints a crate's public items, from rustdoc's JSON. `cargo-public-api` does the same, but takes
//! minutes to compile.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let json = std::env::args().nth(1).ok_or("usage: rust-api CRATE.json")?;
    print!("{}", public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true).build()?);
    Ok(())
}
