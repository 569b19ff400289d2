// Heddle's plugin for opencode and kilo.
export const HeddleStart = async () => {
  // This was set for the tool's own start, and not for the agent's commands.
  if (process.env.HEDDLE_NPM_OFFLINE) {
    delete process.env.HEDDLE_NPM_OFFLINE
    delete process.env.npm_config_offline
  }
  return {}
}
