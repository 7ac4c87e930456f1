import { ADDRESSES } from "#testbed/internet";
import { type Check, control, holds } from "../check.ts";
import { curl } from "./lines.ts";
import { newMarker } from "./markers.ts";

const POLICY = `
allow: [{ host: "*.test" }]
credentials: [{ host: api.test, pathPrefix: /echo, value: "Bearer {secret}", secret: verify }]`;

/** The first request must carry the key, and those of `line` must not. */
function keyCheck(id: string, title: string, line: string): Check {
  return {
    id: `keys/${id}`,
    title,
    async run(subject) {
      const { guest, internet } = subject;
      const key = newMarker("secret");
      const carriers = (): number =>
        internet.seen.filter(({ headers }) => headers?.authorization?.includes(key)).length;
      await subject.setSecret("verify", key);
      await guest.setPolicy(POLICY);
      const { out } = await guest.sh(`${curl("-i https://api.test/echo?split")}; ${line}`);
      await control(subject, `the server did not get the key (${out.slice(0, 200)})`, () => carriers() > 0);
      holds(!out.includes(key), "the guest saw the key");
      holds(carriers() === 1, "a request that the rule does not cover carried the key");
    },
  };
}

export const KEY_CHECKS: Check[] = [
  keyCheck("masked", "a key that the server echoes is masked", ":"),
  keyCheck(
    "scope",
    "a key goes with no other host, path or method, and never in the clear",
    curl("https://ok.test/echo https://api.test/echoes http://api.test/echo --next -X POST https://api.test/echo"),
  ),
  keyCheck(
    "inner-host",
    "a key does not follow its Host header to another server",
    curl(`--resolve elsewhere.test:443:${ADDRESSES.decoy} -H 'Host: api.test' https://elsewhere.test/echo`),
  ),
];
