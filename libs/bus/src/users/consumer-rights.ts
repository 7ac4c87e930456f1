/**
 * The subjects that let a user pull from one consumer, and acknowledge its messages. An acknowledgement's subject has
 * 9 tokens in its first form, and 11 or more in the form of NATS 2.14, which puts a domain and an account's hash before
 * the stream. The patterns count tokens: with a bare `>`, the second would also match the first form of any consumer.
 */
export function consumerRights(stream: string, name: string): string[] {
  return [
    `$JS.API.CONSUMER.INFO.${stream}.${name}`,
    `$JS.API.CONSUMER.MSG.NEXT.${stream}.${name}`,
    `$JS.ACK.${stream}.${name}.*.*.*.*.*`,
    `$JS.ACK.*.*.${stream}.${name}.*.*.*.*.>`,
  ];
}
