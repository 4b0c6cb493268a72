// Where a cell's values came from, in four bits; a word holds one column of a lane's rows.
#define ROWS 8
#define DIRECTION_BITS 4

#define MOVE_MASK 3u
#define STOP 0u
#define PAIR 1u
#define GAP_IN_QUERY 2u
#define GAP_IN_SUBJECT 3u

#define OPENS_GAP_IN_QUERY 4u
#define OPENS_GAP_IN_SUBJECT 8u
