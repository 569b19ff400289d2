package layout

import (
	"fmt"
	"image"
	"math/rand/v2"
	"testing"
)

// layered makes tasks that each need up to two of the reach before their layer.
func layered(random *rand.Rand, size, width, reach int) []Task {
	tasks := make([]Task, size)
	for i := range tasks {
		tasks[i].ID = fmt.Sprintf("t%d.%d", random.IntN(size/4+1), i)
		for layer, n := i/width*width, 0; layer > 0 && n < 2; n++ {
			tasks[i].Needs = append(tasks[i].Needs, layer-1-random.IntN(min(layer, reach)))
		}
	}
	return tasks
}

func TestEachTaskHasRoomAfterWhatItNeeds(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for round := range 300 {
		tasks := layered(random, 1+random.IntN(150), 1+random.IntN(1+round%40), 1+random.IntN(1+round%50))
		picture := Draw(tasks)
		areas := []image.Rectangle{}
		boxOf := map[int]int{}
		for b, box := range picture.Boxes {
			area := image.Rect(box.X, box.Y, box.X+box.Width, box.Y+box.Height)
			for _, other := range areas {
				if area.Overlaps(other) {
					t.Fatalf("round %d: %v overlaps %v", round, area, other)
				}
			}
			areas = append(areas, area)
			for _, spot := range box.Spots {
				boxOf[spot.Task] = b
				if !image.Point(spot.Point).In(area) || !area.In(image.Rect(0, 0, picture.Width, picture.Height)) {
					t.Fatalf("round %d: %v in %v is out of place", round, spot, area)
				}
			}
		}
		for i, task := range tasks {
			b, placed := boxOf[i]
			for _, need := range task.Needs {
				placed = placed && (boxOf[need] == b || areas[boxOf[need]].Max.X < areas[b].Min.X)
			}
			if !placed {
				t.Fatalf("round %d: task %d is missing, or not after its needs", round, i)
			}
		}
	}
}

func BenchmarkTwoThousandTasks(b *testing.B) {
	for name, shape := range map[string][2]int{"fan": {2000, 1}, "chain": {1, 1}, "layers": {50, 50}, "tangle": {8, 200}} {
		tasks := layered(rand.New(rand.NewPCG(1, 1)), 2000, shape[0], shape[1])
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				Draw(tasks)
			}
		})
	}
}
