// This part keeps the conversation, one line for each change to it. So it is there however the
// tool ends, and no launch has to export it.
import { appendFileSync } from "node:fs"

export const HeddleConversation = async () => {
  const transcript = new URL(".heddle-conversation/transcript.jsonl", import.meta.url)
  const subAgents = new Set()
  const running = new Set()
  const keep = (session, line) => {
    try {
      if (!subAgents.has(session)) appendFileSync(transcript, JSON.stringify(line) + "\n")
    } catch {} // The work is worth more than its record.
  }
  return {
    event: async ({ event }) => {
      const { info, part, sessionID, messageID, partID } = event.properties ?? {}
      switch (event.type) {
        case "session.created":
        case "session.updated":
          if (info.parentID) subAgents.add(info.id)
          return keep(info.id, { session: info })
        case "message.updated":
          return keep(info.sessionID, { message: info })
        case "message.part.updated":
          // A command that runs is told again with all its output so far, whenever that grows.
          if (part.state?.status === "running") {
            if (running.has(part.id)) return
            running.add(part.id)
          }
          return keep(part.sessionID, { part })
        case "message.removed":
        case "message.part.removed":
          return keep(sessionID, { removed: partID ?? messageID })
      }
    },
  }
}
