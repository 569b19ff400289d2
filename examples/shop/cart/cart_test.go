package cart

import "testing"

func TestEveryThirdItemIsHalfPrice(t *testing.T) {
	if got := Total(100, 4); got != 350 {
		t.Errorf("four items cost %d, want 350", got)
	}
}
