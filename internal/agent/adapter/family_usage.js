// This part tells of each model call on stderr, since the event stream leaves out those of sub-agents.
import { writeSync } from "node:fs"

export const HeddleUsage = async () => {
  const models = new Map()
  return {
    event: async ({ event }) => {
      const { info, part } = event.properties ?? {}
      if (event.type === "message.updated" && info.role === "assistant") {
        models.set(info.sessionID, info.providerID + "/" + info.modelID)
      }
      if (event.type === "message.part.updated" && ["step-start", "step-finish"].includes(part.type)) {
        const { type, id, sessionID: session, tokens, cost } = part
        const step = { type, id, session, model: models.get(session), tokens, cost }
        writeSync(2, "heddle-usage " + JSON.stringify(step) + "\n")
      }
    },
  }
}
