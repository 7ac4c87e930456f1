import { collectMetric } from "./metrics.ts";

/** The library's default metrics would keep a timer running every 10 ms. */
export function measureProcess(isReady: () => boolean): void {
  collectMetric({ name: "paddock_ready", help: "1 while the service's health check passes." }, () => [
    { labels: {}, value: Number(isReady()) },
  ]);
  collectMetric({ name: "process_resident_memory_bytes", help: "The process's resident memory." }, () => [
    { labels: {}, value: process.memoryUsage.rss() },
  ]);
  collectMetric({ name: "process_cpu_seconds_total", help: "The process's CPU time.", type: "counter" }, () => {
    const { user, system } = process.cpuUsage();
    return [{ labels: {}, value: (user + system) / 1e6 }];
  });
}
