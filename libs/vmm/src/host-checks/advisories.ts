export interface Advisory {
  id: string;
  summary: string;
  /** The first fixed release of each upstream series. Every series after the last has the fix. */
  fixedIn: string[];
}

export const ADVISORIES: Advisory[] = [
  {
    id: "CVE-2026-99999",
    summary: "a fault in the host's IPv4 checksum handling that a guest can reach",
    fixedIn: ["5.10.272", "5.15.223", "6.1.190", "6.6.159", "6.12.113", "6.18.57", "7.2.11", "7.3-rc7"],
  },
];
