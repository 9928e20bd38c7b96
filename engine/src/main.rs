fn main() {
    engine::main();
}
