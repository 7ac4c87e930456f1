import { type Bus, consumers, createEventSink, subjects } from "#bus";
import { createRelay } from "#event-log";
import { type Logger, repeat, type SettingsOf } from "#service";
import type { State } from "#state";
import { advanceDrains } from "./fleet/drain.ts";
import { createFleet } from "./fleet/fleet.ts";
import { createLeases } from "./fleet/leases.ts";
import { createHandlers } from "./handlers.ts";
import { createDispatcher } from "./sandboxes/dispatcher.ts";
import { createDriver } from "./sandboxes/driver.ts";
import { fireTimers } from "./sandboxes/timers.ts";
import type { settings } from "./settings.ts";
import { createCeilingSpreader } from "./tenants/spread-ceilings.ts";

export interface SchedulerParts {
  state: State;
  bus: Bus;
  settings: SettingsOf<typeof settings>;
  log: Logger;
  signal: AbortSignal;
}

const TICK_MS = 500;
const REPAIR_MS = 5000;

/** Relays the log, and drives sandboxes and nodes, until `signal` aborts. The simulation runs this too. */
export async function schedule({ state, bus, settings, log, signal }: SchedulerParts): Promise<void> {
  const databaseUrl = settings.PADDOCK_DATABASE_URL;
  const onError = (err: unknown): void => log.warn({ err }, "the relay starts over");
  const relay = createRelay({ log: state.log, databaseUrl, sink: createEventSink(bus), onError });
  const leases = createLeases({ leaseMs: settings.PADDOCK_LEASE_SECONDS * 1000 });
  const dispatcher = createDispatcher({ bus, sql: state.sql, generation: state.log.generation });
  const driver = createDriver({ state, dispatcher, leases, log });
  const rules = {
    cpuOvercommit: settings.PADDOCK_CPU_OVERCOMMIT,
    memoryOvercommit: settings.PADDOCK_MEMORY_OVERCOMMIT,
    reservedCpus: settings.PADDOCK_RESERVED_CPUS,
    reservedMemoryMib: settings.PADDOCK_RESERVED_MEMORY_MIB,
  };
  const fleet = createFleet({ state, bus, dispatcher, driver, leases, rules, log });
  const handlers = createHandlers({ state, secret: settings.PADDOCK_CLUSTER_SECRET, driver, fleet });

  bus.listen(subjects.nudge, relay.nudge);
  bus.listen(subjects.hints.operationAccepted, handlers.hint);
  bus.answer(subjects.heartbeat(), handlers.heartbeat);
  bus.answer(subjects.environment(), handlers.environment);
  bus.onReconnect(leases.startOver);
  await Promise.all([
    relay.run(signal),
    bus.consume(consumers.events, signal, handlers.event),
    bus.consume(consumers.reports, signal, handlers.report),
    repeat({ name: "timers", everyMs: TICK_MS, signal, log }, () => fireTimers({ state, driver, leases })),
    repeat({ name: "drains", everyMs: TICK_MS, signal, log }, () => advanceDrains({ state, driver, leases })),
    repeat({ name: "ceilings", everyMs: TICK_MS, signal, log }, createCeilingSpreader({ state, driver })),
    repeat({ name: "probing the bus", everyMs: TICK_MS, signal, log }, fleet.probeBus),
    repeat({ name: "leases", everyMs: TICK_MS, signal, log }, fleet.expireLeases),
    repeat({ name: "repair", everyMs: REPAIR_MS, signal, log }, driver.advanceBusy),
  ]);
}
