/** Skips a test, or from a `before` hook its whole suite, and prints why. Pass mocha's `this`. */
export function skip(context: { skip(): never }, reason: string): never {
  console.log(`      skipped: ${reason}`);
  return context.skip();
}
