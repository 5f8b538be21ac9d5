// Runs one program as a mossbed module. Calls go out through the "tools"
// grant; the ending is a frame on stdout, which has no network budget.

/**
 * @param {{net: {request(grant: string, body: string): {text: string} | Promise<{text: string}>}}} vm
 * @param {string} marker
 * @param {() => Promise<unknown>} program
 */
function serveMossbed(vm, marker, program) {
  const print = console.log.bind(console);
  const guest = createGuest({
    print: (line) => print(line),
    later: (callback) => void Promise.resolve().then(callback),
    async send(json) {
      const { type, id } = JSON.parse(json);
      if (type !== "call") return print(`${marker}.${json}`);
      try {
        guest.receive(JSON.parse((await vm.net.request("tools", json)).text));
      } catch (error) {
        guest.receive({ type: "reply", id, error: { message: `the tool bridge failed: ${error}` } });
      }
    },
  });
  return guest.run(program);
}
