//go:build projects

package guides

import "testing"

func TestRealProjectsInTheGuideToFailures(t *testing.T) { newReader(t, "failures", "shop").follow() }

func TestRealProjectsInTheGuideToAMigration(t *testing.T) {
	newReader(t, "migration", "storefront").follow()
}

func TestRealProjectsInTheGuideToAMonorepo(t *testing.T) {
	newReader(t, "monorepo", "storefront").follow()
}
