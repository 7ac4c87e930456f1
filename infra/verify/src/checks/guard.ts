import { type Check, control, type Hit, isDenied } from "../check.ts";

export interface Guard {
  id: string;
  title: string;
  line: string;
  hit: Hit;
  /** Under this policy the line must hit the decoy. Default: an open default. */
  open?: string;
  /** Under this one it must not. */
  shut: string;
  /** How the rule that denies it starts. Default: any rule. */
  rule?: string;
}

export function guardCheck({ id, title, line, hit, open = "default: allow", shut, rule = "" }: Guard): Check {
  return {
    id,
    title,
    async run(subject) {
      const { guest, internet } = subject;
      await guest.setPolicy(open);
      const { out } = await guest.sh(line);
      await control(subject, `the decoy was not reached under an open policy (${out.slice(0, 200)})`, () =>
        hit(internet.seen),
      );
      await guest.setPolicy(shut);
      await guest.sh(line);
      await isDenied(subject, hit, rule);
    },
  };
}
