//! Keeps the library loaded for good: its threads outlive the class loader that loaded it.

fn main() {
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
}
