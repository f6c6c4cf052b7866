import { styleText } from "node:util";
import { fail } from "../scripts/lib/command.ts";
import { formatSecondsSince } from "../scripts/lib/format.ts";
import type { Chapter, Stage } from "./chapter.ts";
import { budget } from "./chapters/budget.ts";
import { conflation } from "./chapters/conflation.ts";
import { mcpClient } from "./chapters/mcp-client.ts";
import { noisyNeighbour } from "./chapters/noisy-neighbour.ts";
import { overload } from "./chapters/overload.ts";
import { streamLimit } from "./chapters/stream-limit.ts";

const CHAPTERS: Chapter[] = [noisyNeighbour, streamLimit, conflation, mcpClient, budget, overload];
const CHAPTER_MS_MAX = 60_000;

export async function tellStory(stage: Stage): Promise<void> {
  for (const [index, chapter] of CHAPTERS.entries()) {
    console.log(styleText("bold", `\n${index + 1}. ${chapter.title}`));
    const watchdog = setTimeout(() => fail("This chapter did not finish."), CHAPTER_MS_MAX);
    await chapter.play(stage);
    clearTimeout(watchdog);
  }
  console.log(`\nThat took ${formatSecondsSince(0)}. To try it yourself: npm start`);
}
