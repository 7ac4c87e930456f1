import { connectBus, consumers, createEventSink, createRecordSink, ensureStreams, subjects } from "#bus";
import { createRelay } from "#event-log";
import { repeat, runService } from "#service";
import { appendRecords, expireRecords, forgetMintedKeys, openState, recordSource } from "#state";
import { advanceDrains } from "./fleet/drain.ts";
import { createFleet } from "./fleet/fleet.ts";
import { createLeases } from "./fleet/leases.ts";
import { createHandlers } from "./handlers.ts";
import { createDispatcher } from "./sandboxes/dispatcher.ts";
import { createDriver } from "./sandboxes/driver.ts";
import { fireTimers } from "./sandboxes/timers.ts";
import { settings } from "./settings.ts";
import { forgetAlertWindows, raiseAlerts } from "./tenants/raise-alerts.ts";
import { createCeilingSpreader } from "./tenants/spread-ceilings.ts";

const TICK_MS = 500;
const REPAIR_MS = 5000;
const RETENTION_MS = 600_000;

await runService({ name: "scheduler", settings }, async ({ settings, log, signal, defer }) => {
  const bus = await connectBus(settings, log);
  defer(() => bus.close());
  await ensureStreams(bus.manager);
  const databaseUrl = settings.PADDOCK_DATABASE_URL;
  const state = await openState({ databaseUrl, onAppend: () => bus.notify(subjects.nudge, {}) });
  defer(() => state.close());

  const onError = (err: unknown): void => log.warn({ err }, "the relay starts over");
  const relay = createRelay({ log: state.log, databaseUrl, sink: createEventSink(bus), onError });
  const records = { name: "records", log: recordSource(state.sql), sink: createRecordSink(bus) };
  const recordRelay = createRelay({ ...records, databaseUrl, onError });
  const leases = createLeases({ leaseMs: settings.PADDOCK_LEASE_SECONDS * 1000 });
  const dispatcher = createDispatcher({ bus, sql: state.sql, generation: state.log.generation });
  const driver = createDriver({ state, dispatcher, leases, log });
  const rules = {
    cpuOvercommit: settings.PADDOCK_CPU_OVERCOMMIT,
    memoryOvercommit: settings.PADDOCK_MEMORY_OVERCOMMIT,
    reservedCpus: settings.PADDOCK_RESERVED_CPUS,
    reservedMemoryMib: settings.PADDOCK_RESERVED_MEMORY_MIB,
  };
  const fleet = createFleet({ state, bus, dispatcher, driver, leases, rules });
  const handlers = createHandlers({ state, driver, fleet });

  bus.listen(subjects.nudge, relay.nudge);
  bus.answer(subjects.heartbeat(), handlers.heartbeat);
  bus.answer(subjects.environment(), handlers.environment);
  bus.answer(subjects.spool(), async ({ sender, message }) => {
    await appendRecords(state.sql, sender, message);
    recordRelay.nudge();
    return {};
  });
  bus.onReconnect(leases.startOver);
  const loops = [
    relay.run(signal),
    recordRelay.run(signal),
    repeat({ name: "retention", everyMs: RETENTION_MS, signal, log }, () =>
      Promise.all([
        expireRecords(state.sql, settings.PADDOCK_RECORD_DAYS),
        forgetAlertWindows(state.sql),
        forgetMintedKeys(state.sql),
      ]),
    ),
    bus.consume(consumers.events, signal, handlers.event),
    bus.consume(consumers.reports, signal, handlers.report),
    repeat({ name: "timers", everyMs: TICK_MS, signal, log }, () => fireTimers({ state, driver, leases })),
    repeat({ name: "drains", everyMs: TICK_MS, signal, log }, () => advanceDrains({ state, driver, leases })),
    repeat({ name: "ceilings", everyMs: TICK_MS, signal, log }, createCeilingSpreader({ state, driver })),
    repeat({ name: "alerts", everyMs: TICK_MS, signal, log }, () => raiseAlerts(state)),
    repeat({ name: "leases", everyMs: TICK_MS, signal, log }, fleet.expireLeases),
    repeat({ name: "repair", everyMs: REPAIR_MS, signal, log }, driver.advanceBusy),
  ];
  defer(() => Promise.all(loops));
});
