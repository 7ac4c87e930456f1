import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { finish, type TestPaddock } from "./start-paddock.ts";

const ROOT = fileURLToPath(new URL("..", import.meta.url));
const RUNNERS = { sh: ["bash", "-eo", "pipefail", "-c"], js: [process.execPath, "--input-type=module", "-e"] };

/** The first code block under a heading of a page in docs/. */
export function exampleIn(page: string, heading: string) {
  const text = readFileSync(`${ROOT}docs/${page}`, "utf8");
  const [, language, code] = /^```(\w+)\n(.*?)^```/ms.exec(text.split(`# ${heading}\n`)[1] ?? "") ?? [];
  if (!code) throw new Error(`docs/${page} has no example under "${heading}"`);
  return { language, code };
}

/** Runs it from the root of the checkout, as a reader would. */
export function runExample({ url, apiKey }: TestPaddock, page: string, heading: string) {
  const { language, code } = exampleIn(page, heading);
  const [program, ...args] = RUNNERS[language];
  const env = { ...process.env, PADDOCK_URL: url, PADDOCK_API_KEY: apiKey };
  return finish(spawn(program, [...args, code], { cwd: ROOT, env }));
}
