/** A user's program, which tests/artifact builds outside the checkout. */
module consumer {
  requires io.ferroverbs;
}
