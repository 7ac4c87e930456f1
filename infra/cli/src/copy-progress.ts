import type { CopyProgress } from "#sdk";

const UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];

export function formatBytes(bytes: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), UNITS.length - 1);
  return `${(bytes / 1024 ** power).toFixed(power === 0 ? 0 : 1)} ${UNITS[power]}`;
}

/** One line on standard error: redrawn in a terminal, and otherwise repeated each second. */
export function showProgress(): { update(progress: CopyProgress): void; end(): void } {
  const { isTTY } = process.stderr;
  const began = performance.now();
  let [drawn, latest] = [began, undefined as CopyProgress | undefined];

  function draw({ files, bytes, totalBytes }: CopyProgress, isLast: boolean): void {
    drawn = performance.now();
    const share = totalBytes ? ` of ${formatBytes(totalBytes)} (${Math.floor((100 * bytes) / totalBytes)}%)` : "";
    const rate = formatBytes((1000 * bytes) / Math.max(drawn - began, 1));
    const line = `${formatBytes(bytes)}${share}, ${files} ${files === 1 ? "file" : "files"}, ${rate}/s`;
    process.stderr.write(isTTY ? `\r${line}\x1b[K${isLast ? "\n" : ""}` : `${line}\n`);
  }

  return {
    update(progress) {
      latest = progress;
      if (performance.now() - drawn >= (isTTY ? 100 : 1000)) draw(progress, false);
    },
    end() {
      if (latest) draw(latest, true);
    },
  };
}
