import type { Command } from "commander";
import { hasColour, paint } from "./colour.ts";

/** What ends each command's help, by the words that follow `paddock`. */
export const examples: Record<string, string[]> = {
  "": [
    "paddock up",
    "paddock run -- python3 -c 'print(6*7)'",
    "id=$(paddock create --allow pypi.org)",
    'paddock shell "$id"',
  ],
  setup: ["paddock setup"],
  up: ["paddock up", "paddock up --port 8000 --nodes 2"],
  down: ["paddock down", "paddock down --no-suspend"],
  status: ["paddock status --json"],
  logs: ["paddock logs api scheduler --follow"],
  doctor: ["paddock doctor"],
  env: ['eval "$(paddock env)"'],
  completion: ["source <(paddock completion bash)", "paddock completion fish | source"],
  create: ["paddock create --lifetime 1h --label task=fix", "paddock create --policy policy.yaml --memory 1024"],
  ls: ["paddock ls --state running,paused", "paddock ls --label task=fix --quiet"],
  get: ["paddock get 4k9w --json"],
  update: ["paddock update 4k9w --lifetime 2h --pause-after 5m"],
  rm: ["paddock rm 4k9w 7hq2", "paddock rm --label task=fix"],
  stats: ["paddock stats 4k9w", "paddock stats 4k9w --follow --json"],
  run: ["paddock run -- uname -a", "paddock run --stdin -- python3 - < script.py"],
  exec: [
    "paddock exec 4k9w --timeout 5m -- make test",
    "paddock exec 4k9w --tty -- python3",
    "paddock exec 4k9w --detach -- python3 -m http.server 8000",
  ],
  shell: ["paddock shell 4k9w", "paddock shell 4k9w --user root"],
  ps: ["paddock ps 4k9w"],
  attach: ["paddock attach 4k9w proc-81f3"],
  kill: ["paddock kill 4k9w proc-81f3 --signal SIGTERM"],
  port: ["paddock port 4k9w 8000", "paddock port 4k9w 5432 --local 15432"],
  "preview create": ["paddock preview create 4k9w 8000", "paddock preview create 4k9w 8000 --public --lifetime 1h"],
  "preview ls": ["paddock preview ls 4k9w"],
  "preview rm": ["paddock preview rm 4k9w pre-5d20"],
  pause: ["paddock pause 4k9w"],
  suspend: ["paddock suspend 4k9w"],
  stop: ["paddock stop 4k9w"],
  wake: ["paddock wake 4k9w --node node-2"],
  fork: ["paddock fork 4k9w --count 3 --lifetime 30m"],
  checkpoint: ["paddock checkpoint 4k9w --name clean"],
  rollback: ["paddock rollback 4k9w clean"],
  "keep-alive": ["paddock keep-alive 4k9w"],
  "snapshot ls": ["paddock snapshot ls --sandbox 4k9w"],
  "snapshot rm": ["paddock snapshot rm snap-x3c8"],
  "template ls": ["paddock template ls"],
  "template fetch": ["paddock template fetch base --memory 1024"],
  "secret set": ["paddock secret set github < token.txt"],
  "secret ls": ["paddock secret ls"],
  "secret rm": ["paddock secret rm github"],
  "policy set": ["paddock policy set 4k9w policy.yaml"],
  "policy get": ["paddock policy get 4k9w > policy.yaml"],
  "policy explain": ["paddock policy explain 4k9w https://pypi.org/simple/"],
  "policy check": ["paddock policy check policy.yaml"],
  "policy diff": ["paddock policy diff old.yaml new.yaml"],
  "policy suggest": ["paddock policy suggest 4k9w > policy.yaml"],
  "node ls": ["paddock node ls"],
  "node drain": ["paddock node drain node-2"],
  "node undrain": ["paddock node undrain node-2"],
  "pool ls": ["paddock pool ls"],
  "pool set": ["paddock pool set --count 4 --template base"],
  "pool rm": ["paddock pool rm --template base"],
  events: ["paddock events --sandbox 4k9w --follow"],
};

export function addExamples(command: Command, path: string[] = []): void {
  const lines = examples[path.join(" ")];
  const title = (error: boolean): string =>
    hasColour(error ? process.stderr : process.stdout) ? paint("bold", "Examples:") : "Examples:";
  if (lines) command.addHelpText("after", ({ error }) => `\n${[title(error), ...lines].join("\n  ")}`);
  for (const child of command.commands) addExamples(child, [...path, child.name()]);
}
