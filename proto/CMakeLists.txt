set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
foreach(schema trace xplane)
  add_custom_command(
    OUTPUT ${generated}/proto/${schema}.pb.cc ${generated}/proto/${schema}.pb.h
    COMMAND protobuf::protoc -I${PROJECT_SOURCE_DIR} --cpp_out=lite:${generated}
            proto/${schema}.proto
    DEPENDS ${schema}.proto
    VERBATIM)
  list(APPEND schema_sources ${generated}/proto/${schema}.pb.cc)
endforeach()

# The generated classes, for readers. Nothing inside the job links them.
add_library(libprof_schemas STATIC ${schema_sources})
target_compile_options(libprof_schemas PRIVATE -w)
target_link_libraries(libprof_schemas PUBLIC protobuf::libprotobuf-lite)

add_library(libprof_proto STATIC
  activities.cc activity_codec.cc activity_writer.cc buffer_snapshot.cc cupti_search.cc event_decoder.cc
  framing.cc hash.cc message_writer.cc secrets.cc tags.cc text.cc values.cc)
add_dependencies(libprof_proto libprof_schemas)
target_include_directories(libprof_proto SYSTEM
  PUBLIC ${PROTOZERO_INCLUDE_DIR}
  PRIVATE ${XXHASH_INCLUDE_DIR} $<TARGET_PROPERTY:protobuf::libprotobuf-lite,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(libprof_proto PUBLIC tsl::robin_map)
compile_by_folder(libprof_proto)
