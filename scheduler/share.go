package scheduler

import (
	"context"
	"fmt"
	"slices"

	"github.com/vkconf/vkconf/source"
)

// share is a runner's part of its microbatch under scale-out. It outlasts a
// session that is only planned anew, which the other instances need not notice.
type share struct {
	member  *source.Member
	release func()
	// terms say what was joined: the cluster, the group and the partitions.
	terms, partitions string

	own     []source.Partition
	revoked <-chan struct{}
}

// takeShare narrows the session to the partitions that the group gives this instance.
func (s *session) takeShare(ctx context.Context) error {
	all := s.keys()
	if !s.ScaleOut || len(all) == 0 || s.bounded() && !slices.ContainsFunc(s.partitions, (*partition).unfinished) {
		s.leaveGroup(ctx)
		return nil
	}

	if terms := clusterKey(s.Input) + s.Group; s.share == nil || s.share.terms != terms {
		s.leaveGroup(ctx)
		cluster, release, err := s.clusters.use(s.Input)
		if err != nil {
			return err
		}
		s.share = &share{member: cluster.Member(s.sharingGroup(), "vkconf-"+s.Identity+"-"+*s.installation.Load()), release: release, terms: terms}
	}
	if partitions := fmt.Sprint(all); s.share.partitions != partitions || s.share.isRevoked() {
		var err error
		if s.share.own, s.share.revoked, err = s.share.member.Join(s.stop, all); err != nil {
			return kafkaError{err}
		}
		s.share.partitions = partitions
		s.forgetReport()
		return errReplan // the former owners have moved the offsets meanwhile
	}
	for _, p := range s.partitions {
		p.others = !slices.Contains(s.share.own, p.Partition)
	}
	return nil
}

// sharingGroup is the group that shares out the partitions. A copy of the database
// has the same default group, so the installation's id is added to that. A group
// that someone named is used as it is, and then refuses the members of a copy.
func (s *session) sharingGroup() string {
	if s.Group == s.DefaultGroup {
		return s.Group + "-" + *s.installation.Load()
	}
	return s.Group
}

// revocation is closed when the instance must join again. It is nil without a share.
func (sh *share) revocation() <-chan struct{} {
	if sh == nil {
		return nil
	}
	return sh.revoked
}

func (sh *share) isRevoked() bool {
	select {
	case <-sh.revocation():
		return true
	default:
		return false
	}
}

// leaveGroup lets the other instances have the partitions of a runner that fails, rests or stops.
func (r *runner) leaveGroup(ctx context.Context) {
	if r.share == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), groupTimeout)
	defer cancel()
	r.share.member.Leave(ctx)
	r.share.release()
	r.share = nil
}
