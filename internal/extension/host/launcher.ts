// Extensions start another agent by running process.argv[1] under Node. This is that script.
import { spawn } from "node:child_process";
import { constants } from "node:os";

const agent = spawn(process.env.PI_DSH_PROGRAM ?? "pi-dsh", process.argv.slice(2), { stdio: "inherit" });
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) process.on(signal, () => agent.kill(signal));
agent.on("exit", (code, signal) => process.exit(code ?? 128 + constants.signals[signal ?? "SIGTERM"]));
