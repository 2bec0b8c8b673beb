package pool

import "container/list"

// A fairQueue serves identities in rotation, and each one's items in their order, so
// that one identity's backlog does not delay another's. The zero value is empty.
type fairQueue[T any] struct {
	rotation list.List // of *lane; the front one is next
	lanes    map[string]*lane
	length   int
}

// A lane holds one identity's items. It exists while there are any.
type lane struct {
	identity string
	items    list.List
	place    *list.Element
}

// A ticket is an item's place in a [fairQueue].
type ticket struct {
	lane  *lane
	place *list.Element
}

func (q *fairQueue[T]) Len() int { return q.length }

func (q *fairQueue[T]) push(identity string, item T) *ticket {
	l := q.lanes[identity]
	if l == nil {
		if q.lanes == nil {
			q.lanes = map[string]*lane{}
		}
		l = &lane{identity: identity}
		l.place, q.lanes[identity] = q.rotation.PushBack(l), l
	}
	q.length++
	return &ticket{l, l.items.PushBack(item)}
}

// next returns the item that pop would. The queue must not be empty.
func (q *fairQueue[T]) next() T { return q.rotation.Front().Value.(*lane).items.Front().Value.(T) }

func (q *fairQueue[T]) pop() T {
	item, l := q.next(), q.rotation.Front().Value.(*lane)
	q.rotation.MoveToBack(l.place)
	q.remove(&ticket{l, l.items.Front()})
	return item
}

func (q *fairQueue[T]) remove(t *ticket) {
	t.lane.items.Remove(t.place)
	q.length--
	if t.lane.items.Len() == 0 {
		q.rotation.Remove(t.lane.place)
		delete(q.lanes, t.lane.identity)
	}
}
