import { spawnSync } from "node:child_process";
import { hasCode } from "#errors";
import type { Process, TerminalSize } from "#sdk";
import { createEscapeReader } from "./escapes.ts";
import { commandStatus, signalStatus } from "./exit-status.ts";
import { handlingSignals } from "./interrupts.ts";
import { isJson, write } from "./print.ts";

/** Leaves the second screen, shows the cursor, and ends colours, mouse reports, bracketed paste and keypad modes. */
const RESET_MODES = "\x1b[?1047l\x1b[?25h\x1b[0m\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?2004l\x1b[?1l\x1b>";

/** Whether a person's keyboard and screen can be joined to a guest's terminal. */
export function isInteractive(): boolean {
  return Boolean(process.stdin.isTTY) && !isJson();
}

export function localSize(): TerminalSize {
  const screen = [process.stdout, process.stderr].find((stream) => stream.isTTY);
  return { columns: screen?.columns || 80, rows: screen?.rows || 24 };
}

/** Joins this terminal to a guest's until its command ends. Gives the process if the person left it running. */
export async function joinTerminal(guest: Process, { redraw }: { redraw: boolean }): Promise<Process | undefined> {
  let left = false;
  let ended = false;
  const leave = (): void => {
    left = true;
    guest.disconnect();
  };
  const resize = oneAtATime(() => guest.resize(localSize()));
  const restore = makeRaw();
  const type = readKeys(guest, leave);
  process.stdin.on("data", type).on("end", leave).on("error", leave);
  process.on("SIGWINCH", resize);
  // Only a change of size makes a full-screen program paint itself again.
  if (redraw) void guest.resize({ ...localSize(), rows: localSize().rows + 1 }).then(resize, () => {});
  try {
    const hangUp = (signal: NodeJS.Signals): void => {
      process.exitCode = signalStatus(signal);
      leave();
    };
    await handlingSignals(hangUp, async () => {
      for await (const { data } of guest) await write(process.stdout, data);
    });
    const exit = await guest.wait();
    ended = !exit.signal;
    process.exitCode = commandStatus(exit);
    return undefined;
  } catch (error) {
    if (left && hasCode(error, "canceled")) return guest;
    throw error;
  } finally {
    process.off("SIGWINCH", resize);
    process.stdin.off("data", type).pause();
    if (!ended && process.stdout.isTTY) await write(process.stdout, `${RESET_MODES}\r\n`);
    restore();
  }
}

/** Keys that are typed during one write go out together as the next. */
function readKeys(guest: Process, leave: () => void): (chunk: Buffer) => void {
  const readEscapes = createEscapeReader();
  const waiting: Uint8Array[] = [];
  const send = oneAtATime(() => guest.write(Buffer.concat(waiting.splice(0))));
  return (chunk) => {
    const typed = readEscapes(chunk);
    if (typed.keys.length > 0) {
      waiting.push(typed.keys);
      send();
    }
    if (typed.leave) leave();
  };
}

/** Calls that come while `work` runs become one more run. A failure rings the bell; the output tells if it lasts. */
function oneAtATime(work: () => Promise<void>): () => void {
  let last = Promise.resolve();
  let isDue = false;
  return () => {
    if (isDue) return;
    isDue = true;
    last = last
      .then(() => {
        isDue = false;
        return work();
      })
      .catch(() => void process.stderr.write("\x07"));
  };
}

function makeRaw(): () => void {
  process.stdin.setRawMode(true);
  // Node's raw mode still adds a carriage return to each line feed, which misplaces a full-screen program's cursor.
  spawnSync("stty", ["-opost"], { stdio: ["inherit", "ignore", "ignore"] });
  return () => process.stdin.setRawMode(false);
}
