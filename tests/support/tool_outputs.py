"""Made-up inputs in the shapes of a C file, and of what readelf, pahole and memcheck print."""

C_SOURCE = """#define LIMIT 4
int declared(void);

/* This takes a lock. */
static inline ssize_t
__attribute__((aligned(8))) smr_send(struct smr_ep *ep,
\t void *buf)
{
\tlock(ep);
\treturn post(ep);
}

int smr_close(void)
{
\treturn puts("/* no comment");
}

struct fi_ops_msg smr_ops = {
\t.send = smr_send,
};
"""

LINE_TABLE = """Contents of the .debug_line section:

CU: ./prov/shm/src/ep.c:
File name                            Line number    Starting address    View    Stmt
ep.c                                          10               0x100               x
ep.c                                          11               0x104       1

./include/ofi.h:
ofi.h                                          5               0x108       2       x

CU: ./prov/tcp/src/ep.c:
File name                            Line number    Starting address    View    Stmt
ep.c                                          10               0x200               x
ep.c                                           -               0x210
"""

STRUCTURE = """/* Used at: src/fabric.c */
/* <41> ./include/rdma/fi_eq.h:20 */
struct fi_entry {
\tuint64_t                   tag;                  /*     0     8 */
\tuint64_t                   len;                  /*     8     8 */

\t/* size: 16, cachelines: 1, members: 2 */
};
"""

MEMCHECK_ERROR = """<error>
  <kind>Leak_DefinitelyLost</kind>
  <xwhat>
    <text>64 bytes in 2 blocks are definitely lost in loss record 1 of 2</text>
    <leakedblocks>2</leakedblocks>
  </xwhat>
  <stack>
    <frame><obj>/lib/libfabric.so.1</obj><fn>smr_send</fn><file>a.c</file><line>3</line></frame>
  </stack>
</error>
"""
