import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { callNow } from "./wire.ts";

/** What pi-dsh fixes for the life of this process. */
export interface Setup {
	/** The folder of Pi's package. */
	piDir: string;
	cacheDir: string;
	mode: ExtensionContext["mode"];
	strictUi: boolean;
	timeoutMs: number;
	/** The long flags that pi-dsh does not know itself. */
	flags: Record<string, string | boolean>;
	/** A script that runs pi-dsh, for extensions that start `process.argv[1]` again. */
	launcher: string;
	args: string[];
}

export const setup: Setup = callNow("setup");
