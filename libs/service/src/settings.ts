import { z } from "zod";
import { PaddockError } from "#errors";

export type SettingsOf<Shape extends z.ZodRawShape> = z.infer<z.ZodObject<Shape>>;

export const port = z.coerce.number().int().min(1).max(65_535);

export const clusterSettings = {
  /** Signs attachment tokens and node tokens. Nodes never have it. */
  PADDOCK_CLUSTER_SECRET: z.string().min(32),
};

/** Checks the environment against `shape`. An empty variable counts as unset, and no value is ever printed. */
export function readSettings<Shape extends z.ZodRawShape>(
  shape: Shape,
  env: NodeJS.ProcessEnv = process.env,
): SettingsOf<Shape> {
  const given = Object.fromEntries(Object.entries(env).filter(([, value]) => value !== ""));
  const result = z.object(shape).safeParse(given);
  if (result.success) return result.data;
  const problems = result.error.issues.map(({ path, message }) => {
    const name = String(path[0]);
    return given[name] === undefined ? `${name} must be set` : `${name}: ${message}`;
  });
  throw new PaddockError("invalid_argument", `bad settings: ${problems.join("; ")}`);
}
