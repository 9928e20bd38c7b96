//! The engine's executable. The library holds all of its code, so that benchmarks can call it.

fn main() {
    engine::main();
}
