/** The command that installs packages of conda-forge into a folder of their own. */
export function condaCreate(prefix: string, ...packages: string[]): [string, ...string[]] {
  return ["micromamba", "create", "--yes", "--quiet", "--prefix", prefix, "--channel", "conda-forge", ...packages];
}
