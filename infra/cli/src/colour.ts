const CODES = { bold: 1, red: 31 };

/** Colour is for a terminal, unless NO_COLOR is set to anything or the terminal has none. */
export function hasColour(stream: { isTTY?: boolean }): boolean {
  return Boolean(stream.isTTY) && !process.env.NO_COLOR && process.env.TERM !== "dumb";
}

export function paint(style: keyof typeof CODES, text: string): string {
  return `\x1b[${CODES[style]}m${text}\x1b[0m`;
}
