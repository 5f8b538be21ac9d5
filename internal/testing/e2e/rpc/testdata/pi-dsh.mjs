// Pi's client can only start a Node script. This one becomes pi-dsh, with the same pipes and process id.
process.execve(process.env.PI_DSH_BINARY, [process.env.PI_DSH_BINARY, ...process.argv.slice(2)], process.env);
