// Runs the server on the recorder's clock, and makes it reopen its database after a reset.
import { existsSync, readFileSync, rmSync } from "node:fs";

const [server, clock, resetFlag] = process.argv.slice(2);
const now = () => Number(readFileSync(clock, "utf8"));
globalThis.Date = class extends Date {
  static now = now;
  constructor(...parts) {
    super(...(parts.length ? parts : [now()]));
  }
};

const { runServer, setDb } = await import(server);
await runServer();
process.stdin.prependListener("data", () => {
  if (existsSync(resetFlag)) {
    rmSync(resetFlag);
    setDb(null);
  }
});
