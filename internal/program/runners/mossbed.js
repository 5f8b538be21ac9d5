// Runs one program as a mossbed module. Calls go out through the "tools"
// grant; the ending is a frame on stdout, which has no network budget.

/**
 * @param {{net: {request(grant: string, body: string): {text: string} | Promise<{text: string}>}}} vm
 * @param {string} marker
 * @param {() => Promise<unknown>} program
 */
async function serveMossbed(vm, marker, program) {
  const print = console.log.bind(console);
  /** @type {Promise<void>[]} */
  const requests = [];
  const guest = createGuest({
    print: (line) => print(line),
    send(json) {
      const { type, id } = JSON.parse(json);
      if (type === "call") requests.push(request(id, json));
      else print(`${marker}.${json}`);
    },
  });

  /** @type {(id: number, json: string) => Promise<void>} */
  async function request(id, json) {
    try {
      guest.receive(JSON.parse((await vm.net.request("tools", json)).text));
    } catch (error) {
      guest.receive({ type: "reply", id, error: { message: `the tool bridge failed: ${error}` } });
    }
  }

  await guest.run(program);
  // mossbed does not say when its queue of promise jobs is empty, so they get many turns to make another call.
  do {
    await Promise.all(requests.splice(0));
    for (let turn = 0; turn < 1000; turn++) await null;
  } while (requests.length > 0);
  guest.idle();
}
