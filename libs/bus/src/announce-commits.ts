import type { Event } from "#proto/events/v1/event_pb";
import type { Bus } from "./bus.ts";
import { subjects } from "./subjects.ts";

/** Returns what sends a commit's events of that kind as hints, and nudges the relay. */
export function announceCommits(bus: Bus, hinted?: keyof typeof subjects.hints): (events: Event[]) => void {
  return (events) => {
    for (const event of events) if (hinted && event.payload.case === hinted) bus.notify(subjects.hints[hinted], event);
    bus.notify(subjects.nudge, {});
  };
}
