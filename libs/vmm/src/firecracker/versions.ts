/**
 * The releases that the driver accepts, oldest first and with no gap, with the day on which each series came out.
 * 1.15.0 damages the diff of a guest above 3 GiB.
 */
const RELEASES = [
  { series: "1.15", firstPatch: 1, released: "2026-03-09" },
  { series: "1.16", firstPatch: 0, released: "2026-06-03" },
  { series: "1.17", firstPatch: 0, released: "2026-09-10" },
  { series: "1.18", firstPatch: 0, released: "2026-11-09" },
];

/** The flaws that a guest of Paddock's can reach, each with the first release of every series that has the fix. */
const FLAWS = [
  {
    id: "CVE-2026-122192",
    effect: "a restored guest may read and change its VMM's memory",
    fixedIn: ["1.16.2", "1.17.0", "1.18.0"],
  },
];

/** A build of the makers' main branch. It keeps its whole version as its series, so no release loads its snapshots. */
const DEVELOPMENT_BUILD = "1.17.0-dev";

export const acceptedVersions = RELEASES.map(({ series, firstPatch }) =>
  firstPatch ? `${series}.${firstPatch}` : series,
).join(", ");

/** The versions of one series load each other's snapshots. */
export function seriesOf(version: string): string {
  return version.replace(/^(\d+\.\d+)\.\d+$/, "$1");
}

export function isAccepted(version: string): boolean {
  const release = RELEASES.find(({ series }) => series === seriesOf(version));
  return release ? patchOf(version) >= release.firstPatch : version === DEVELOPMENT_BUILD;
}

/** Names a known flaw of an accepted release, if it has one. */
export function findKnownFlaw(version: string): string | undefined {
  if (version === DEVELOPMENT_BUILD) return undefined;
  const hasFix = (fixed: string): boolean =>
    seriesOf(fixed) === seriesOf(version) && patchOf(fixed) <= patchOf(version);
  const flaw = FLAWS.find(({ fixedIn }) => !fixedIn.some(hasFix));
  return flaw && `Firecracker ${version} has ${flaw.id}, by which ${flaw.effect}`;
}

/**
 * Says why a version may get no security fixes on that day. Undefined if it does get them. The makers mend a series
 * for six months, and after that while it is one of the last two, up to a year.
 */
export function findSupportProblem(version: string, now: Date = new Date()): string | undefined {
  const index = RELEASES.findIndex(({ series }) => series === seriesOf(version));
  const release = RELEASES[index];
  if (!release) return `Firecracker ${version} is no release, so its makers do not support it`;
  const today = dayOf(now);
  const [promised, latest] = [monthsAfter(release.released, 6), monthsAfter(release.released, 12)];
  const displaced = RELEASES[index + 2]?.released ?? latest;
  // The middle one of the three days is the day of its displacement, kept between the other two.
  const [, end = latest] = [promised, displaced, latest].sort();
  if (today > end) return `Firecracker ${version} has had no security fixes since ${end}`;
  if (today <= promised || RELEASES[index + 2]) return undefined;
  return `Firecracker ${version} was promised security fixes only until ${promised}, and may have none now`;
}

function patchOf(version: string): number {
  return Number(version.split(".")[2]);
}

function monthsAfter(day: string, months: number): string {
  const date = new Date(day);
  date.setUTCMonth(date.getUTCMonth() + months);
  return dayOf(date);
}

function dayOf(date: Date): string {
  return date.toISOString().slice(0, 10);
}
