package ledger

import (
	"crypto/rand"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const year = 365 * 24 * time.Hour

// enrol lets the holder of a key in with a token of its own. It asks for the key as its name.
func (s *story) enrol(key string, token *heddlev1.CreateTokenRequest) *record.Member {
	token.Secret = []byte(rand.Text())
	token.Uses = 1
	token.Ttl = durationpb.New(time.Hour)
	s.ledger.Tokens.Create(s.now, simOwner, token)
	member, err := s.ledger.Enrol(s.now, key, &heddlev1.EnrolRequest{
		Secret: token.GetSecret(), Name: key, Runner: token.GetKind() == heddlev1.CallerKind_CALLER_KIND_RUNNER,
	}, year)
	if err != nil {
		s.tb.Fatal(err)
	}
	s.settle()
	return member
}

func userToken(name string) *heddlev1.CreateTokenRequest {
	return &heddlev1.CreateTokenRequest{Kind: heddlev1.CallerKind_CALLER_KIND_USER, Name: name}
}

func TestOnlyATokenFixesANameAlsoInFormat1(t *testing.T) {
	s := newStory(t)
	s.enrol("ada", userToken(""))
	old := s.enrol("key", userToken("bob"))
	old.NameFixed = false
	s.ledger.Members.put(old)
	s.settle()
	s.restart()
	if fixed := s.ledger.Members.FixedNames(); len(fixed) != 1 || !fixed["bob"] {
		t.Errorf("the fixed names are %v", fixed)
	}
}

func TestACIJobIsForgottenAfterADayUnlessItsRunGoesOn(t *testing.T) {
	s := newStory(t)
	s.enrol("person", userToken(""))
	for _, key := range []string{"done", simOwner.ID} {
		token := userToken("")
		token.Ci = true
		s.enrol(key, token)
	}
	s.submit("run", &heddlev1.TaskSpec{Id: "ship", Gate: true, Work: &heddlev1.TaskSpec_Approval{Approval: "Go?"}})
	forget := func() []string { return s.ledger.ForgetMembers(s.now, simOwner, s.now.Add(-year), false) }
	s.advance(ciLifetime - time.Minute)
	if names := forget(); names != nil {
		t.Errorf("%v went too early", names)
	}
	s.advance(2 * time.Minute)
	if names := forget(); len(names) != 1 || names[0] != "done" {
		t.Errorf("%v went", names)
	}
}

func TestLinksAndSessionsEnd(t *testing.T) {
	s := newStory(t)
	ada := CallerOf(s.enrol("ada", userToken("ada")))
	link := func() string {
		link, err := s.ledger.Members.CreateLink(s.now, ada, &heddlev1.CreateLinkRequest{Secret: rand.Text()}, s.now)
		if err != nil {
			t.Fatal(err)
		}
		return link.Pass
	}
	signIn := func(link string) string {
		reply, _ := s.ledger.SignIn(s.now, &heddlev1.SignInRequest{Link: link, Secret: rand.Text()}, s.now.Add(time.Hour))
		return reply.GetSession()
	}
	stands := func(session string) bool {
		s.settle()
		s.restart()
		_, valid := SignedIn(s.ledger.Members.byID["ada"], session, s.now)
		return valid
	}

	old := link()
	s.advance(ownLinkLifetime)
	if signIn(old) != "" {
		t.Error("an old link signs in")
	}
	first, second := signIn(link()), signIn(link())
	for range maxPasses - 1 {
		signIn(link())
	}
	if stands(first) || !stands(second) {
		t.Error("the oldest session, and no other, should have made room")
	}
	unspent := link()
	s.ledger.Restore(s.now, s.now, simOwner)
	if stands(second) || signIn(unspent) != "" {
		t.Error("a restore left a session or a link")
	}
}

func TestARunnerOnDemandThatVanishesIsForgotten(t *testing.T) {
	s := newStory(t)
	for i, name := range []string{"spot", "rack"} {
		member := s.enrol(name, &heddlev1.CreateTokenRequest{Kind: heddlev1.CallerKind_CALLER_KIND_RUNNER})
		hello := &heddlev1.Hello{Incarnation: name, Slots: 1, OnDemand: name == "spot"}
		if _, err := s.ledger.Attach(s.now, StreamID(i+1), CallerOf(member), hello); err != nil {
			t.Fatal(err)
		}
		s.ledger.Detach(s.now, StreamID(i+1), s.now)
	}
	s.advance(onDemandMemory - time.Minute)
	if len(s.ledger.Members.List()) != 2 {
		t.Error("it was not waited for")
	}
	s.advance(2 * time.Minute)
	s.restart()
	runners := s.ledger.Fleet.List(func(StreamID) time.Time { return time.Time{} })
	if members := s.ledger.Members.List(); len(members) != 1 || len(runners) != 1 || runners[0].GetName() != "rack" {
		t.Errorf("left are %v and %v", members, runners)
	}
}
