# Calls MPI as MPI.jl does: the library is opened globally, and its functions are called by bare
# name. For the MPICH ABI, on two ranks; the argument is the library.
using Libdl

dlopen(ARGS[1], RTLD_LAZY | RTLD_GLOBAL)
const WORLD = Cint(0x44000000)
const DOUBLE = Cint(0x4c00080b)

provided = Ref{Cint}()
rank = Ref{Cint}()
@ccall MPI_Init_thread(C_NULL::Ptr{Cint}, C_NULL::Ptr{Cvoid}, 2::Cint, provided::Ptr{Cint})::Cint
@ccall MPI_Comm_rank(WORLD::Cint, rank::Ptr{Cint})::Cint
values = fill(Float64(rank[]), 3)
other = 1 - rank[]
@ccall MPI_Sendrecv_replace(values::Ptr{Float64}, 3::Cint, DOUBLE::Cint, other::Cint, 0::Cint,
                            other::Cint, 0::Cint, WORLD::Cint, Ptr{Cvoid}(1)::Ptr{Cvoid})::Cint
rank[] == 0 && println(sum(values))
@ccall MPI_Finalize()::Cint  # end
